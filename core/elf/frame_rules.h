// The unwinding rules of ordinary frames, worked out once for each address. libdw interprets a function's
// rules anew at every frame, which costs a hundred times as much.
#pragma once

#include <optional>
#include <unordered_map>

#include "abi/machine.h"
#include "elf/stack_walker.h"

namespace stratrace::elf {

class FrameRules {
 public:
  explicit FrameRules(Dwfl* session) : session_(session) {}

  // Nothing if some frame is not ordinary: a signal's, one with no rules, or one whose rules are expressions.
  std::optional<StackWalker::Walk> walk(std::span<const uint64_t> registers, const StackWalker::Reader& read,
                                        size_t max_frames);

 private:
  static constexpr size_t kCount = std::size(machine::kUnwindingRegisters);

  // Registers are numbered by their places in machine::kUnwindingRegisters.
  struct Rule {
    size_t base;  // The caller's stack pointer is this register plus `offset`.
    int64_t offset;
    std::array<int64_t, kCount> saved_at;  // From the caller's stack pointer; 0 if it is not saved.
  };

  [[nodiscard]] std::optional<Rule> rule_at(uint64_t address) const;

  Dwfl* session_;
  std::unordered_map<uint64_t, std::optional<Rule>> rules_;
};

}  // namespace stratrace::elf
