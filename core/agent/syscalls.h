// Every patched `syscall` instruction comes here. The agent makes the call for the program, and so can wait
// for the tracer first, report the call (the inline source), and follow those that affect tracing.
#pragma once

#include <csignal>

#include "gates/gates.h"

namespace stratrace::agent {

void on_syscall(Registers& registers, uint64_t stack_pointer);

// From 2.41, glibc cancels a blocked thread only if it finds it at one `syscall` instruction. That one is
// left in place, with a hook on each side.
void before_cancellable(const Registers& registers, const uint64_t* stack);
void after_cancellable(const Registers& registers, const uint64_t* stack);

// Reports the end of a call, if calls are reported from inside the process.
void report_syscall_return(long number, const Registers::Arguments& arguments, long result);

void report_stack(wire::StackChange change, const stack_t& stack);

// Copies from the process's own memory without faulting. Returns how many bytes could be read.
size_t read_safely(void* to, uint64_t from, size_t size);

}  // namespace stratrace::agent
