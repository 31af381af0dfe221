// Keeping the agent's frames, stubs above all, out of the program's backtraces.
#pragma once

#include "gates/gates.h"

namespace stratrace::agent {

// Stands in for the _Unwind_Backtrace that `frame` is about to enter, which glibc's backtrace() is built on.
void take_backtrace(Registers& registers, HookFrame& frame, int32_t distance_to_get_address);

}  // namespace stratrace::agent
