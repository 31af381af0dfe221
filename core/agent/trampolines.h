// The memory that holds one module's trampolines.
//
// A thread can stay inside a trampoline for as long as a system call lasts, so the memory outlives the
// patches that led there. It is kept aside for the next tracer that wants the same code.
#pragma once

#include "agent/code.h"
#include "gates/gates.h"

namespace stratrace::agent {

struct Trampolines {
  uint64_t address;  // 0 for none.
  size_t size;
  uint64_t fingerprint;
  bool filled;

  // Within reach of all of [start, end).
  static Trampolines find_or_reserve(size_t size, uint64_t start, uint64_t end, uint64_t fingerprint);

  // Returns 0 or -errno.
  long fill(CodeWriter& writer, const void* code, size_t code_size);
  void give_back();
  // The module has gone, and no thread can be in them.
  void unmap();
};

// These answer a call of _dl_find_object and of _Unwind_Find_FDE in its place, if that asks about an address
// in trampolines.
void find_trampolines(Registers& registers, HookFrame& frame);
void find_trampoline_rules(Registers& registers, HookFrame& frame);

}  // namespace stratrace::agent
