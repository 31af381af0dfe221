// Finding the instructions that matter, where no symbol marks them.
#pragma once

#include "patcher/code_map.h"

namespace stratrace::patcher {

// A cheap test that spares most modules from being decoded.
bool may_have_syscalls(const std::vector<elf::Segment>& segments);
std::vector<uint64_t> find_syscalls(CodeMap& code);

// glibc's __syscall_cancel_arch, from its test of the cancellation flag to its `ret`; empty if there is none.
Instructions find_cancellable_syscall(CodeMap& code);

// The instructions that follow a change of stack in glibc's longjmp, in all its variants.
std::vector<uint64_t> find_longjmp_switches(CodeMap& code);
// The same within one function, such as setcontext.
std::vector<uint64_t> find_stack_switches(CodeMap& code, uint64_t function);

// A function's `ret` instructions.
std::vector<uint64_t> find_returns(CodeMap& code, uint64_t function);

}  // namespace stratrace::patcher
