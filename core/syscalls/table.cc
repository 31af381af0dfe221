#include "syscalls/table.h"

#include <fmt/core.h>

#include <algorithm>

namespace stratrace::syscalls {
namespace {

using enum Type;

constexpr Syscall kSyscalls[] = {
#include "abi/syscall_table.inc"
};

constexpr capture_rule in(capture_shape shape, size_t most, uint8_t unit = 1) {
  return {static_cast<uint8_t>(shape), 0, unit, 0, static_cast<uint16_t>(most)};
}

constexpr capture_rule out(capture_shape shape, size_t most, uint8_t unit = 1) {
  capture_rule rule = in(shape, most, unit);
  rule.at_return = 1;
  return rule;
}

capture_rule basic_rule(Type type) {
  constexpr size_t kLargestAddress = 128;
  switch (type) {
    case path: return in(CAPTURE_STRING, CAPTURE_MAX_SIZE);
    case timespec:
    case timeval: return in(CAPTURE_FIXED, 16);
    case sockaddr: return in(CAPTURE_SIZED, kLargestAddress);
    case sockaddr_out: return out(CAPTURE_SIZED_INDIRECT, kLargestAddress);
    case fd_pair_out: return out(CAPTURE_FIXED, 8);
    case status_out: return out(CAPTURE_FIXED, 4);
    default: return {};
  }
}

// One more byte or item than is shown tells whether there are more.
capture_rule detailed_rule(Type type) {
  switch (type) {
    case action: return in(CAPTURE_FIXED, 32);
    case action_out: return out(CAPTURE_FIXED, 32);
    case clone_arguments:
    case signals: return in(CAPTURE_FIXED, 8);
    case signals_out: return out(CAPTURE_FIXED, 8);
    case data: return in(CAPTURE_SIZED, kShownBytes + 1);
    case data_out: return out(CAPTURE_RESULT, kShownBytes + 1);
    case epoll_event: return in(CAPTURE_FIXED, 12);
    case epoll_events_out: return out(CAPTURE_RESULT, 12 * (kShownItems + 1), 12);
    case int_in: return in(CAPTURE_SIZED, 8);
    case int_out: return out(CAPTURE_SIZED_INDIRECT, 8);
    case limit: return in(CAPTURE_FIXED, 16);
    case limit_out:
    case timespec_out: return out(CAPTURE_FIXED, 16);
    case message: return in(CAPTURE_MESSAGE, kShownBytes + 1);
    case message_out: return out(CAPTURE_MESSAGE, kShownBytes + 1);
    case names_out: return out(CAPTURE_FIXED, 3 * 65);
    case path_out: return out(CAPTURE_RESULT, CAPTURE_MAX_SIZE);
    case polls: return out(CAPTURE_SIZED, 8 * (kShownItems + 1), 8);
    case stat_out:
    case statx_out: return out(CAPTURE_FIXED, 56);
    case vector: return in(CAPTURE_VECTOR, kShownBytes + 1);
    case vector_out: return out(CAPTURE_VECTOR, kShownBytes + 1);
    default: return basic_rule(type);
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

const Syscall* find(std::string_view name) {
  const Syscall* found = std::find_if(std::begin(kSyscalls), std::end(kSyscalls),
                                      [&](const Syscall& call) { return call.name == name; });
  return found == std::end(kSyscalls) ? nullptr : found;
}

std::array<syscall_rule, SYSCALL_RULE_COUNT> capture_rules(const Detail& detail) {
  std::array<syscall_rule, SYSCALL_RULE_COUNT> rules{};
  rules.fill({6, detail.stacks && detail.only.empty(), {}});
  for (const Syscall& call : kSyscalls) {
    const bool chosen = detail.only.empty() || std::ranges::contains(detail.only, call.number);
    syscall_rule& rule = rules[call.number];
    rule.argument_count =
        std::find(call.arguments.begin(), call.arguments.end(), none) - call.arguments.begin();
    rule.copy_stack = chosen && detail.stacks;
    // Where there is not room for all, the basic captures come first.
    capture_rule* next = rule.captures;
    if (const auto asked = detail.rules.find(call.number); asked != detail.rules.end())
      next = std::copy(asked->second.begin(), asked->second.end(), next);
    for (const bool basic : {true, false}) {
      for (uint8_t index = 0; index < rule.argument_count && next != std::end(rule.captures); ++index) {
        const Type type = call.arguments[index];
        if (basic != (basic_rule(type).shape != CAPTURE_NOTHING) || !(basic || (chosen && detail.contents)))
          continue;
        if (std::ranges::contains(rule.captures, next, index, &capture_rule::argument)) continue;
        *next = detailed_rule(type);
        if (next->shape != CAPTURE_NOTHING) (next++)->argument = index;
      }
    }
  }
  return rules;
}

}  // namespace stratrace::syscalls
