#include "patcher/idioms.h"

#include <algorithm>

namespace stratrace::patcher {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSyscall = "\x0f\x05";
// ror $17, %r8; xor %fs:0x30, %r8: glibc decoding the stack pointer that setjmp saved.
constexpr std::string_view kDecodeStackPointer = "\x49\xc1\xc8\x11\x64\x4c\x33\x04\x25\x30\0\0\0"sv;

}  // namespace

std::vector<uint64_t> find_possible_syscalls(const std::vector<elf::Segment>& segments) {
  return CodeMap::find_bytes(segments, kSyscall);
}

std::vector<uint64_t> confirm_syscalls(CodeMap& code, std::vector<uint64_t> possible) {
  std::erase_if(possible, [&](uint64_t address) {
    const Instruction* in = code.covering(address);
    return in == nullptr || in->address != address;
  });
  return possible;
}

Instructions find_cancellable_syscall(CodeMap& code, std::span<const uint64_t> syscalls) {
  constexpr std::string_view kIdiom = "\x4c\x89\x5c\x24\x08\x0f\x05\xc3";  // mov %r11, 8(%rsp); syscall; ret
  for (const uint64_t address : syscalls) {
    if (!bytes_in(code.bytes_from(address - kIdiom.find(kSyscall))).starts_with(kIdiom)) continue;
    const Instructions function = code.function_at(address);
    const auto test = std::find_if(function.begin(), function.end(),
                                   [](const Instruction& in) { return in.bytes[0] == 0xf6; });
    const auto ret =
        std::find_if(test, function.end(), [](const Instruction& in) { return in.flow == Flow::ret; });
    if (ret != function.end()) return {test, ret + 1};
  }
  return {};
}

std::vector<uint64_t> find_longjmp_switches(CodeMap& code) {
  std::vector<uint64_t> found;
  for (const uint64_t address : CodeMap::find_bytes(code.segments(), kDecodeStackPointer)) {
    const std::vector<uint64_t> switches = find_stack_switches(code, address);
    found.insert(found.end(), switches.begin(), switches.end());
  }
  return found;
}

std::vector<uint64_t> find_stack_switches(CodeMap& code, uint64_t function) {
  std::vector<uint64_t> found;
  for (const Instruction& in : code.function_at(function)) {
    if (in.sets_stack_pointer) found.push_back(in.end());
  }
  return found;
}

std::vector<uint64_t> find_returns(CodeMap& code, uint64_t function) {
  std::vector<uint64_t> found;
  for (const Instruction& in : code.function_at(function)) {
    if (in.flow == Flow::ret) found.push_back(in.address);
  }
  return found;
}

}  // namespace stratrace::patcher
