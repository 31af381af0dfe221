// Changing the process's code.
#pragma once

#include <span>

#include "inject/descriptor.h"
#include "wire/control.h"

namespace stratrace::agent {

// Executable memory that a 32-bit displacement reaches from all of [start, end), or 0.
uint64_t reserve_code(size_t size, uint64_t start, uint64_t end);

// Writes read-only code: through /proc/self/mem, which needs no writable mapping, or else through mprotect,
// which still works after a process drops root. Each call returns 0 or -errno.
class CodeWriter {
 public:
  CodeWriter();

  long write(uint64_t address, const void* bytes, size_t size);
  // The patches must be in order of address. No thread may be running the code that they change.
  long apply(std::span<const wire::Patch> patches);

  // Safe while threads run the code, provided that no patch crosses a page or depends on another.
  void undo(std::span<const wire::Patch> patches);

 private:
  sys::Descriptor memory_;
};

}  // namespace stratrace::agent
