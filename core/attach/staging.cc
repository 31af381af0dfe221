#include "attach/staging.h"

#include <algorithm>

#include "wire/arena.h"

namespace stratrace::attach {

const StagedModule* Staging::staged_at(uint64_t address) const {
  const auto found = std::find_if(staged_.begin(), staged_.end(),
                                  [&](const StagedModule& staged) { return staged.module->holds(address); });
  return found == staged_.end() ? nullptr : &*found;
}

std::optional<Staging::Move> Staging::move_for(uint64_t address, bool restarting) const {
  const StagedModule* staged = staged_at(address);
  const auto place = staged != nullptr
                         ? staged->set->resumption(address - staged->module->load_bias, restarting)
                         : std::nullopt;
  return place ? std::optional(Move{staged->trampolines + place->offset, place->through_gate}) : std::nullopt;
}

// How many frames lie inside the script's. Which run loop runs which script function is not known, so all of
// those go in the outermost, where any of them can end without ending a native frame.
size_t Staging::script_position(const Survey::Stack& stack) const {
  std::optional<size_t> in_interpreter;
  for (size_t index = stack.size(); index-- > 0;) {
    const uint64_t address = stack[index].address;
    const SurveyedModule* module = survey_.module_at(address);
    if (module == nullptr || !module->planner || !module->planner->interpreter()) continue;
    if (std::any_of(module->run_loops.begin(), module->run_loops.end(),
                    [&](elf::Extent loop) { return address > loop.start && address <= loop.end; }))
      return index;
    if (!in_interpreter && stack[index].top != ~uint64_t{0}) in_interpreter = index;
  }
  return in_interpreter.value_or(0);
}

void Staging::describe_thread(const HeldThread& thread, const Survey::Stack& stack, wire::Slip& slip) const {
  const remote::Registers& registers = thread.registers;
  const std::optional<Move> move = move_for(registers.address(), true);
  slip.syscall = {registers.restarts() && !(move && move->through_gate),
                  static_cast<uint64_t>(registers.syscall_number()),
                  {},
                  registers.stack_pointer()};
  std::ranges::copy(registers.syscall_arguments(), slip.syscall.arguments);

  const size_t inside_script = script_position(stack);
  for (size_t index = 0; index + 1 < stack.size() && slip.call_count < wire::kMaxOpenCalls; ++index) {
    const bool interrupted = index == 0 || stack[index - 1].address == survey_.libc().signal_return;
    const uint64_t address = stack[index].address - (interrupted ? 0 : 1);
    const StagedModule* staged = staged_at(address);
    const auto function =
        staged != nullptr ? staged->set->stubbed_function(address - staged->module->load_bias) : std::nullopt;
    const uint64_t slot = stack[index].top - sizeof slot;
    if (!function || process_.read<uint64_t>(slot) != stack[index + 1].address) continue;
    slip.calls[slip.call_count++] = {slot, *function};
    slip.calls_outside_script += index >= inside_script ? 1 : 0;
  }
  std::reverse(slip.calls, slip.calls + slip.call_count);
}

void Staging::move_aside(HeldThread& thread, const Survey::Stack& stack) const {
  if (const std::optional<Move> move = move_for(thread.registers.address(), thread.registers.restarts())) {
    thread.registers.go_to(move->address);
    thread.keep_registers();
  }
  for (size_t index = 1; index < stack.size(); ++index) {
    if (stack[index].address != survey_.libc().signal_return) continue;
    const uint64_t saved = stack[index - 1].top + remote::kInterruptedAddressOffset;
    const std::optional<Move> move = move_for(process_.read<uint64_t>(saved).value_or(0), false);
    if (move && !process_.write(saved, bytes_of(move->address))) throw Error("its stack cannot be written");
  }
}

void Staging::write_patches() const {
  std::string bytes;
  for (const StagedModule& staged : staged_) {
    // One write covers the patches of a run of pages. It starts at a page, so that the tracer's death can cut
    // it only between two.
    for (auto first = staged.patches.begin(); first != staged.patches.end();) {
      const auto gap =
          std::adjacent_find(first, staged.patches.end(), [](const wire::Patch& a, const wire::Patch& b) {
            return b.address / wire::kPageSize > a.address / wire::kPageSize + 1;
          });
      const auto last = std::min(gap, staged.patches.end() - 1);
      const auto end = last + 1;
      const uint64_t start = first->address - first->address % wire::kPageSize;
      bytes.resize(last->address + last->size - start);
      const bool readable = process_.read(start, bytes);
      for (; first != end; ++first)
        std::memcpy(&bytes[first->address - start], first->replacement, first->size);
      if (!readable || !process_.write(start, bytes))
        throw Error("this kernel does not let a tracer write its code");
    }
  }
}

}  // namespace stratrace::attach
