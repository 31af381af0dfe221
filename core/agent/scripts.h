// The agent's side of the adapter interface (see wire/adapter.h).
#pragma once

#include <cstdint>

namespace stratrace::agent {

// An interpreter is starting: loads its adapter, the first time, and starts it.
void start_adapter(uint32_t number, void* first_argument);

// Records where the thread is in its script, if it is running one.
void report_script_line();

}  // namespace stratrace::agent
