#include "agent/trampolines.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>

#include "wire/arena.h"

namespace stratrace::agent {
namespace {

constinit Trampolines spares[2048]{};
size_t spare_count;

// All that are filled, the spares too. Any thread may read these, so each is one word. All zero is vacant.
struct Pages {
  uint64_t first : 40;
  uint64_t count : 24;
};
constinit std::atomic<Pages> extents[8192]{};
constinit std::atomic<size_t> extents_used;

void replace_extent(uint64_t address, Pages with) {
  const auto is_wanted = [&](Pages pages) { return pages.first == address / wire::kPageSize; };
  const size_t index = std::find_if(extents, extents + extents_used, is_wanted) - extents;
  if (index == std::size(extents)) return;
  extents[index] = with;
  if (index == extents_used) ++extents_used;
}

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
  if (filled) return 0;
  const long result = writer.write(address, code, code_size);
  filled = result == 0;
  if (filled) replace_extent(0, {address / wire::kPageSize, (size + wire::kPageSize - 1) / wire::kPageSize});
  return result;
}

void Trampolines::give_back() {
  if (!filled) return unmap();
  if (spare_count < std::size(spares)) spares[spare_count++] = *this;
  *this = {};
}

void Trampolines::unmap() {
  if (filled) replace_extent(address, {});
  if (address != 0) sys::own(SYS_munmap, address, size);
  *this = {};
}

void find_trampolines(Registers& registers, HookFrame& frame) {
  const auto [arguments] = registers.call_arguments();
  for (const Pages pages : std::span(extents, extents_used)) {
    if (arguments[0] / wire::kPageSize - pages.first >= pages.count) continue;
    auto* start = reinterpret_cast<char*>(uint64_t{pages.first} * wire::kPageSize);
    *reinterpret_cast<dl_find_object*>(arguments[1]) = {
        .dlfo_map_start = start,
        .dlfo_map_end = start + pages.count * wire::kPageSize,
        .dlfo_eh_frame = start + offsetof(wire::TrampolinesHeader, unwinding_index)};
    registers.set_value(0);
    frame.trampoline = reinterpret_cast<uint64_t>(&skip_hooked_function);
    return;
  }
}

}  // namespace stratrace::agent
