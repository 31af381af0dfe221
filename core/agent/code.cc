#include "agent/code.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "wire/arena.h"

namespace stratrace::agent {
namespace {

constexpr uint64_t kReach = (uint64_t{1} << 31) - wire::kPageSize;
constexpr size_t kBatchSize = 2 * wire::kPageSize;

uint64_t page_of(uint64_t address) { return address & ~(wire::kPageSize - 1); }

template <typename Iterator>
Iterator end_of_page(Iterator first, Iterator end) {
  return std::find_if(first, end, [&](const wire::Patch& patch) {
    return page_of(patch.address) != page_of(first->address);
  });
}

}  // namespace

uint64_t reserve_code(size_t size, uint64_t start, uint64_t end) {
  const auto attempt = [&](uint64_t hint) -> uint64_t {
    const long result =
        sys::own(SYS_mmap, hint, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sys::failed(result)) return 0;
    const auto address = static_cast<uint64_t>(result);
    if (std::max(end, address + size) - std::min(start, address) < kReach) return address;
    sys::own(SYS_munmap, address, size);
    return 0;
  };
  // Wherever the kernel likes, which suits libraries; then below the module; last above it, far enough to
  // leave the heap room.
  uint64_t address = attempt(0);
  for (uint64_t gap = wire::kPageSize; address == 0 && gap < kReach && gap + size < start; gap *= 2) {
    address = attempt(page_of(start - size - gap));
  }
  return address != 0 ? address : attempt(page_of(end + kReach * 3 / 4));
}

CodeWriter::CodeWriter() : memory_(sys::own(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC)) {}

long CodeWriter::write(uint64_t address, const void* bytes, size_t size) {
  if (sys::own(SYS_pwrite64, memory_.get(), bytes, size, address) == static_cast<long>(size)) return 0;
  const uint64_t start = page_of(address);
  const size_t length = address + size - start;
  const long result = sys::own(SYS_mprotect, start, length, PROT_READ | PROT_WRITE | PROT_EXEC);
  if (result < 0) return result;
  std::memcpy(reinterpret_cast<void*>(address), bytes, size);
  return sys::own(SYS_mprotect, start, length, PROT_READ | PROT_EXEC);
}

long CodeWriter::apply(std::span<const wire::Patch> patches) {
  const sys::Mapping batch(kBatchSize);
  if (!batch) return -ENOMEM;
  // One write covers the patches that start in one page.
  for (auto first = patches.begin(); first != patches.end();) {
    const uint64_t start = first->address;
    const auto last = end_of_page(first, patches.end());
    const size_t size = last[-1].address + last[-1].size - start;
    std::memcpy(batch.as(), reinterpret_cast<const void*>(start), size);
    for (; first != last; ++first)
      std::memcpy(batch.as() + (first->address - start), first->replacement, first->size);
    if (const long result = write(start, batch.as(), size); result < 0) return result;
  }
  return 0;
}

// Dropping the process's own copy of a page brings back the file's in one step, and frees the copy. Whatever
// else had been written there, such as another tool's breakpoint, is then put back.
void CodeWriter::undo(std::span<const wire::Patch> patches) {
  constexpr int kDropLocked = 24;  // MADV_DONTNEED_LOCKED
  const sys::Mapping wanted(wire::kPageSize);
  for (auto first = patches.begin(); wanted && first != patches.end();) {
    const auto* page = reinterpret_cast<const uint64_t*>(page_of(first->address));
    constexpr size_t kWords = wire::kPageSize / sizeof *page;
    auto* copy = wanted.as<uint64_t>();
    for (size_t i = 0; i < kWords; ++i) copy[i] = page[i];
    bool patched = false;
    for (const auto last = end_of_page(first, patches.end()); first != last; ++first) {
      char* bytes = wanted.as() + first->address % wire::kPageSize;
      if (std::memcmp(bytes + 1, first->replacement + 1, first->size - 1) != 0) continue;
      std::memcpy(bytes, first->original, first->size);
      patched = true;
    }
    if (!patched || (sys::own(SYS_madvise, page, wire::kPageSize, MADV_DONTNEED) != 0 &&
                     sys::own(SYS_madvise, page, wire::kPageSize, kDropLocked) != 0)) {
      continue;
    }
    for (size_t i = 0; i < kWords; ++i) {
      if (copy[i] != page[i]) write(sys::word(page + i), copy + i, sizeof *copy);
    }
  }
}

}  // namespace stratrace::agent
