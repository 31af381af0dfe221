#include "elf/frame_rules.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>

namespace stratrace::elf {
namespace {

constexpr size_t kReturnAddress = 0;
constexpr size_t kStackPointer = 1;

}  // namespace

std::optional<FrameRules::Rule> FrameRules::rule_at(uint64_t address) const {
  Dwarf_Addr bias = 0;
  Dwarf_CFI* table = dwfl_module_eh_cfi(dwfl_addrmodule(session_, address), &bias);
  Dwarf_Frame* frame = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address - bias, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, std::free);

  bool is_signal = false;
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  dwarf_frame_info(frame, nullptr, nullptr, &is_signal);
  if (is_signal || dwarf_frame_cfa(frame, &steps, &count) != 0 || count != 1 || steps->atom != DW_OP_bregx)
    return std::nullopt;
  const auto& numbers = machine::kUnwindingRegisters;
  Rule rule{static_cast<size_t>(std::ranges::find(numbers, static_cast<int>(steps->number)) - numbers),
            static_cast<int64_t>(steps->number2)};
  if (rule.base == kCount) return std::nullopt;

  for (size_t i = 0; i < kCount; ++i) {
    Dwarf_Op room[3];
    if (dwarf_frame_register(frame, numbers[i], room, &steps, &count) != 0) return std::nullopt;
    if (count == 0) continue;
    if (count != 2 || steps[0].atom != DW_OP_call_frame_cfa ||
        steps[1].atom != (i == kStackPointer ? DW_OP_stack_value : DW_OP_plus_uconst)) {
      return std::nullopt;
    }
    if (i != kStackPointer) rule.saved_at[i] = static_cast<int64_t>(steps[1].number);
  }
  return rule;
}

std::optional<StackWalker::Walk> FrameRules::walk(std::span<const uint64_t> registers,
                                                  const StackWalker::Reader& read, size_t max_frames) {
  if (registers.size() != kCount) return std::nullopt;
  // Few saved registers are ever needed, so each is read only then.
  std::array<uint64_t, kCount> values{};
  std::array<uint64_t, kCount> places{};
  std::ranges::copy(registers, values.begin());
  const auto load = [&](size_t i) { return places[i] == 0 || read(std::exchange(places[i], 0), values[i]); };

  StackWalker::Walk walk;
  while (walk.frames.size() < max_frames && load(kReturnAddress)) {
    // A return address may be the first byte of the next function.
    const uint64_t inside = values[kReturnAddress] - (walk.frames.empty() ? 0 : 1);
    const auto [entry, added] = rules_.try_emplace(inside);
    if (added) entry->second = rule_at(inside);
    const std::optional<Rule>& rule = entry->second;
    if (!rule) return std::nullopt;
    walk.frames.push_back({values[kReturnAddress]});
    walk.whole = rule->saved_at[kReturnAddress] == 0;
    if (walk.whole || !load(rule->base)) break;
    walk.frames.back().top = values[kStackPointer] = values[rule->base] + rule->offset;
    for (size_t i = 0; i < kCount; ++i) {
      if (rule->saved_at[i] != 0) places[i] = values[kStackPointer] + rule->saved_at[i];
    }
  }
  return walk;
}

}  // namespace stratrace::elf
