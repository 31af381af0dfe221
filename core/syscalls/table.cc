#include "syscalls/table.h"

#include <fmt/core.h>

#include <algorithm>

namespace stratrace::syscalls {
namespace {

using enum Type;

constexpr Syscall kSyscalls[] = {
#include "abi/syscall_table.inc"
};

capture_rule rule_for(Type type) {
  switch (type) {
    case path: return {CAPTURE_STRING, 0, 0, 0};
    case timespec:
    case timeval: return {CAPTURE_FIXED, 0, 16, 0};
    case sockaddr: return {CAPTURE_SIZED, 0, 0, 0};
    case sockaddr_out: return {CAPTURE_SIZED_INDIRECT, 0, 0, 1};
    case fd_pair_out: return {CAPTURE_FIXED, 0, 8, 1};
    case status_out: return {CAPTURE_FIXED, 0, 4, 1};
    default: return {};
  }
}

}  // namespace

const Syscall* find(uint32_t number) {
  static const auto index = [] {
    std::array<const Syscall*, SYSCALL_RULE_COUNT> rows{};
    for (const Syscall& row : kSyscalls) rows[row.number] = &row;
    return rows;
  }();
  return number < index.size() ? index[number] : nullptr;
}

std::string name_of(uint32_t number) {
  if (const Syscall* call = find(number)) return std::string(call->name);
  return number >= SYSCALL_32_BIT ? fmt::format("i386_syscall_{}", number - SYSCALL_32_BIT)
                                  : fmt::format("syscall_{}", number);
}

std::array<syscall_rule, SYSCALL_RULE_COUNT> capture_rules() {
  std::array<syscall_rule, SYSCALL_RULE_COUNT> rules{};
  rules.fill({6, {}});
  for (const Syscall& call : kSyscalls) {
    syscall_rule& rule = rules[call.number];
    rule.argument_count =
        std::find(call.arguments.begin(), call.arguments.end(), none) - call.arguments.begin();
    capture_rule* next = rule.captures;
    for (uint32_t index = 0; index < rule.argument_count && next != std::end(rule.captures); ++index) {
      *next = rule_for(call.arguments[index]);
      if (next->shape != CAPTURE_NOTHING) (next++)->argument = index;
    }
  }
  return rules;
}

}  // namespace stratrace::syscalls
