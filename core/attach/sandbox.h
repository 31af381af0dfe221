// Whether a thread's seccomp filters would let the agent make its system calls.
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include <cstdint>
#include <set>
#include <span>

namespace stratrace::attach {

// False if it has no filter, or only those that every process in the tracer's own container has.
// Throws a Refusal if it is in strict mode.
bool needs_sandbox_check(pid_t tid);
// The thread must be held. Throws a Refusal if a filter forbids a call, or cannot be read.
void check_sandbox(pid_t tid);

// The actions that a filter may take on a system call, whatever its arguments.
std::set<uint32_t> possible_actions(std::span<const sock_filter> filter, uint32_t number);

}  // namespace stratrace::attach
