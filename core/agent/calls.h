// Native calls: the stubs' bookkeeping, and the slow paths of the entry and exit gates.
#pragma once

#include "gates/gates.h"

namespace stratrace::agent {

// Reports a call whose return, if any, is patched in place. `probe` is Hook::call_in_place's argument.
void enter_in_place(uint32_t probe, const Registers& registers, uint64_t* return_slot);

// Reports a call that is under way already, and has it return through a stub.
void adopt_call(uint32_t function, uint64_t* return_slot);

// Puts the real return address back in `return_slot`. The functions that tail-called to here end as replaced.
void restore_real_caller(uint64_t* return_slot);

}  // namespace stratrace::agent
