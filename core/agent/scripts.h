// The agent's side of the adapter interface (see wire/adapter.h).
#pragma once

#include <cstdint>

namespace stratrace::agent {

// An interpreter is starting: loads its adapter, the first time, and starts it.
void start_adapter(uint32_t number, void* first_argument);

}  // namespace stratrace::agent
