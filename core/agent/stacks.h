// Copies of the stack, which the tracer unwinds.
#pragma once

#include <string_view>

#include "wire/adapter.h"

namespace stratrace::agent {

// For the entry or the point that the thread reports next.
void report_stack_copy();

// A copy holds a stub's address where the return address was, and only the agent knows what that stands for.
void report_stub(uint64_t stub_return, uint64_t real_return);

// Notes whether a script function's entries are to come with a copy.
void choose_stack_copies(wire::FunctionId function, std::string_view name);
bool wants_stack_copy(wire::FunctionId function);

}  // namespace stratrace::agent
