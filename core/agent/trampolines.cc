#include "agent/trampolines.h"

#include <algorithm>

namespace stratrace::agent {
namespace {

constinit Trampolines spares[2048]{};
size_t spare_count;

}  // namespace

Trampolines Trampolines::find_or_reserve(size_t size, uint64_t start, uint64_t end, uint64_t fingerprint) {
  Trampolines* const last = spares + spare_count;
  Trampolines* spare = std::find_if(spares, last, [&](const Trampolines& candidate) {
    return candidate.fingerprint == fingerprint && candidate.size == size;
  });
  if (spare == last) return {reserve_code(size, start, end), size, fingerprint, false};
  --spare_count;
  return std::exchange(*spare, last[-1]);
}

long Trampolines::fill(CodeWriter& writer, const void* code, size_t code_size) {
  const long result = filled ? 0 : writer.write(address, code, code_size);
  filled = result == 0;
  return result;
}

void Trampolines::give_back() {
  if (!filled) return unmap();
  if (spare_count < std::size(spares)) spares[spare_count++] = *this;
  *this = {};
}

void Trampolines::unmap() {
  if (address != 0) sys::own(SYS_munmap, address, size);
  *this = {};
}

}  // namespace stratrace::agent
