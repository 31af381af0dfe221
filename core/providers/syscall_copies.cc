#include "providers/syscall_copies.h"

#include <algorithm>

#include "syscalls/captures.h"

namespace stratrace::providers {
namespace {

using Base = wire::Operand::Base;
using syscalls::Type;

constexpr auto kMost = static_cast<int64_t>(wire::kMaxCopySize);

// The kernel only reads these. They are captured at the entry, which serves a call that fails too.
bool is_input(Type type) {
  return type == Type::path || type == Type::data || type == Type::sockaddr || type == Type::timespec;
}

capture_rule rule_for(const syscalls::Syscall& call, bool at_return, const wire::CopyRule& copy) {
  const auto& [address, size, is_string] = copy;
  const Type type = call.arguments[address.index];
  const Base given = at_return ? Base::entry_argument : Base::argument;
  capture_rule rule{CAPTURE_AVAILABLE, address.index, 1, at_return && !is_input(type), kMost};
  const bool exact = address.plus == 0 && size.plus == 0;
  if (type == Type::path || (is_string && size.base == Base::zero && address.plus == 0)) {
    rule.shape = CAPTURE_STRING;
  } else if (exact && size.base == given && size.index == address.index + 1) {
    rule.shape = CAPTURE_SIZED;
  } else if (exact && at_return && size.base == Base::argument && size.index <= 1) {
    rule.shape = rule.at_return != 0  ? CAPTURE_RESULT
                 : type == Type::data ? CAPTURE_SIZED
                                      : CAPTURE_AVAILABLE;
  } else if (size.base == Base::zero) {
    rule.most = std::min(address.plus + std::clamp<int64_t>(size.plus, 0, kMost), kMost);
  }
  return rule;
}

}  // namespace

void SyscallCopies::add(const syscalls::Syscall& call, bool at_return, const d::Demands& demands,
                        session::Options& options) {
  const auto refuse = [&](std::string_view why) {
    fail(demands.copied_at, "D_COPY_SYSCALL", "this copy cannot be arranged for the system call {}: {}",
         call.name, why);
  };
  std::vector<capture_rule>& rules = rules_[call.number];
  for (const wire::CopyRule& copy : demands.copies) {
    const wire::Operand& address = copy.address;
    if (address.base != (at_return ? Base::entry_argument : Base::argument) ||
        address.index >= call.arguments.size() || address.plus < 0 || address.plus >= kMost) {
      refuse(
          "only what its own arguments point to is captured; a pid probe on the C function can follow "
          "pointers");
    }
    const capture_rule rule = rule_for(call, at_return, copy);
    const auto other = std::ranges::find(rules, rule.argument, &capture_rule::argument);
    if (other == rules.end()) {
      if (rules.size() == CAPTURES_PER_CALL) refuse("no more than two of its arguments can be copied");
      rules.push_back(rule);
      continue;
    }
    if (other->at_return != rule.at_return)
      refuse("an argument can be copied at its entry or its return, not both");
    if (other->shape != rule.shape) other->shape = CAPTURE_AVAILABLE;
    other->most = std::max(other->most, rule.most);
  }
  options.detail.rules[call.number] = rules;
}

void SyscallCopies::take(std::string_view captures, const std::vector<capture_rule>& rules,
                         std::span<const uint64_t> arguments) {
  using enum d::Snapshot::Next;
  for (const capture_rule& rule : rules) {
    const auto capture = syscalls::find_capture(captures, rule.argument);
    if (!capture || rule.argument >= arguments.size()) continue;
    const bool ended = rule.shape == CAPTURE_STRING && capture->bytes.size() + 1 < CAPTURE_MAX_SIZE;
    snapshots_.push_back({arguments[rule.argument], capture->bytes,
                          !capture->readable ? unreadable
                          : ended            ? nul
                                             : not_captured});
  }
}

std::span<const d::Snapshot> SyscallCopies::snapshots(const stitch::Event& event) {
  const auto rules = rules_.find(event.function->number);
  if (rules == rules_.end()) return {};
  snapshots_.clear();
  const std::pair key(event.tid, event.depth);
  if (event.type == stitch::EventType::entry) {
    entries_[key] = {{event.arguments.begin(), event.arguments.end()}, std::string(event.captures)};
    take(event.captures, rules->second, event.arguments);
  } else if (auto entry = entries_.extract(key)) {
    ended_ = std::move(entry.mapped());
    take(ended_.captures, rules->second, ended_.arguments);
    take(event.captures, rules->second, ended_.arguments);
  }
  return snapshots_;
}

}  // namespace stratrace::providers
