// Finding the instructions that matter, where no symbol marks them.
#pragma once

#include "patcher/code_map.h"

namespace stratrace::patcher {

// Where the bytes of a `syscall` occur. Finding none spares most modules from being decoded.
std::vector<uint64_t> find_possible_syscalls(const std::vector<elf::Segment>& segments);
// Those of them that are instructions.
std::vector<uint64_t> confirm_syscalls(CodeMap& code, std::vector<uint64_t> possible);

// glibc's __syscall_cancel_arch, from its test of the cancellation flag to its `ret`; empty if there is none.
Instructions find_cancellable_syscall(CodeMap& code, std::span<const uint64_t> syscalls);

// The instructions that follow a change of stack in glibc's longjmp, in all its variants.
std::vector<uint64_t> find_longjmp_switches(CodeMap& code);
// The same within one function, such as setcontext.
std::vector<uint64_t> find_stack_switches(CodeMap& code, uint64_t function);

// A function's `ret` instructions.
std::vector<uint64_t> find_returns(CodeMap& code, uint64_t function);

}  // namespace stratrace::patcher
