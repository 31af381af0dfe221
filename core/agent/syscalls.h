// Every patched `syscall` instruction comes here. The agent makes the call for the program, and so can wait
// for the tracer first, report the call (the inline source), and follow those that affect tracing.
#pragma once

#include <csignal>

#include "gates/gates.h"

namespace stratrace::agent {

void on_syscall(Registers& registers, uint64_t stack_pointer);
// All that comes before a call is made.
void begin_syscall(long number, const Registers::Arguments& arguments, uint64_t stack_pointer);

// From 2.41, glibc cancels a blocked thread only if it finds it at one `syscall` instruction. That one is
// left in place, with a hook on each side.
void before_cancellable(const Registers& registers, const uint64_t* stack);
void after_cancellable(const Registers& registers, const uint64_t* stack);

void report_stack(wire::StackChange change, const stack_t& stack);

}  // namespace stratrace::agent
