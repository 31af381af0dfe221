// Facts about the processor and its ABI that more than one component needs.
#pragma once

#include <elf.h>

#include <cstdint>
#include <string_view>

namespace stratrace::machine {

inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr uint32_t kAuditMachine = 0xc000003e;  // As seccomp names it.
inline constexpr unsigned kDwarfStackPointer = 7;
inline constexpr std::string_view kLoaderName = "ld-linux-x86-64.so.2";

// The DWARF numbers of the registers that go with a copy of the stack: rip, rsp, rbp, rbx, and r12 to r15.
inline constexpr int kUnwindingRegisters[] = {16, 7, 6, 3, 12, 13, 14, 15};
inline constexpr char kLoaderPath[] = "/lib64/ld-linux-x86-64.so.2";

inline uint64_t cycle_counter() { return __builtin_ia32_rdtsc(); }

}  // namespace stratrace::machine
