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

std::span<char> trampolines_at(uint64_t address) {
  for (const Pages pages : std::span(extents, extents_used)) {
    if (address / wire::kPageSize - pages.first < pages.count)
      return {reinterpret_cast<char*>(uint64_t{pages.first} * wire::kPageSize),
              pages.count * wire::kPageSize};
  }
  return {};
}

void return_instead(Registers& registers, HookFrame& frame, uint64_t value) {
  registers.set_value(value);
  frame.trampoline = reinterpret_cast<uint64_t>(&skip_hooked_function);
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
  const std::span<char> found = trampolines_at(arguments[0]);
  if (found.empty()) return;
  *reinterpret_cast<dl_find_object*>(arguments[1]) = {
      .dlfo_map_start = found.data(),
      .dlfo_map_end = found.data() + found.size(),
      .dlfo_eh_frame = found.data() + offsetof(wire::TrampolinesHeader, unwinding_index)};
  return_instead(registers, frame, 0);
}

void find_trampoline_rules(Registers& registers, HookFrame& frame) {
  const auto [arguments] = registers.call_arguments();
  const std::span<char> found = trampolines_at(arguments[0]);
  if (found.empty()) return;
  const uint32_t& distance =
      reinterpret_cast<wire::TrampolinesHeader*>(found.data())->unwinding_index.distance_to_rules;
  const uint64_t cie = sys::word(&distance) + distance;
  const uint64_t fde = cie + sizeof(uint32_t) + *reinterpret_cast<const uint32_t*>(cie);
  struct Bases {
    void *text, *data, *function;
  };
  *reinterpret_cast<Bases*>(arguments[1]) = {.function = found.data()};
  return_instead(registers, frame, fde);
}

}  // namespace stratrace::agent
