// The hooks that the agent needs whatever the user asked to trace: to follow forks, execs, libraries loaded
// later and changes of stack.
#pragma once

#include "elf/elf_file.h"
#include "patcher/patch_set.h"

namespace stratrace::probes {

// For libc and the loader. `native` says whether any native function may be probed.
void add_services(const elf::ElfFile& module, patcher::CodeMap& code, bool native, patcher::Actions& actions);

// Hooks every system call. Adds to `untouchable` the code that must run where it is.
void add_syscalls(patcher::CodeMap& code, const std::vector<uint64_t>& possible, patcher::Actions& actions,
                  std::set<uint64_t>& untouchable);

// The hook that keeps the agent's frames out of backtraces, if the module is the unwinder.
void add_unwinder_services(const elf::ElfFile& module, patcher::Actions& actions);

// Whether a symbol names code that is entered by a jump or a return, though its unwinding rules may not say
// so.
bool is_fragment(std::string_view symbol);

// Whether a function looks at its return address, and so must not be given a stub.
bool needs_real_caller(std::string_view symbol);

}  // namespace stratrace::probes
