#include "attach/safe_points.h"

#include <algorithm>

namespace stratrace::attach {
namespace {

constexpr uint64_t kRoomToLoad = 40 << 10;
constexpr uint64_t kRoomForErrand = 10 << 10;

bool has_room(const Survey& survey, const HeldThread& thread, uint64_t room) {
  const uint64_t top = thread.registers.stack_pointer();
  const Region* region = region_at(survey.regions(), top);
  // One that was mapped since the survey is a new thread's, and so nearly empty.
  return region == nullptr || region->path == "[stack]" || top - region->start >= room;
}

// The first frame's address is an instruction's own; the others' follow a call.
uint64_t place_of(const Survey::Stack& stack, size_t index) {
  return stack[index].address - (index == 0 ? 0 : 1);
}

bool may_hold_lock(const Survey& survey, uint64_t address) {
  const SurveyedModule* module = survey.module_at(address);
  return Survey::is_loader(module) || address + 1 == survey.libc().signal_return ||
         (module != nullptr &&
          std::any_of(module->locking.begin(), module->locking.end(),
                      [&](elf::Extent code) { return address >= code.start && address < code.end; }));
}

size_t first_loader_frame(const Survey& survey, const Survey::Stack& stack) {
  size_t index = 0;
  while (index < stack.size() && !Survey::is_loader(survey.module_at(place_of(stack, index)))) ++index;
  return index;
}

// The loader's lock can be taken again by a library's constructor or destructor. Of all that the loader
// calls, only those make a system call that blocks, from code outside libc.
bool is_blocked_in_constructor(const Survey& survey, const HeldThread& thread, const Survey::Stack& stack) {
  const size_t loader = first_loader_frame(survey, stack);
  return thread.registers.restarts() && loader != 0 && loader != stack.size() &&
         !survey.is_libc(survey.module_at(place_of(stack, loader - 1)));
}

bool can_load(const Survey& survey, const HeldThread& thread, const Survey::Stack& stack) {
  // libc's inner functions have no names to judge by, and may have been reached by a jump.
  const SurveyedModule* innermost = survey.module_at(stack[0].address);
  if (!has_room(survey, thread, kRoomToLoad) ||
      (survey.is_libc(innermost) && thread.registers.syscall_number() < 0))
    return false;
  const size_t frames =
      is_blocked_in_constructor(survey, thread, stack) ? first_loader_frame(survey, stack) : stack.size();
  for (size_t index = 0; index < frames; ++index) {
    if (may_hold_lock(survey, place_of(stack, index))) return false;
  }
  return true;
}

bool has_loader_lock(const Survey& survey, const Survey::Stack& stack) {
  const elf::Extent iterate = survey.libc().iterate_modules;
  return first_loader_frame(survey, stack) != stack.size() ||
         std::any_of(stack.begin(), stack.end(), [&](const auto& frame) {
           return frame.address > iterate.start && frame.address < iterate.end;
         });
}

BadMoment because_of(const HeldThread& thread, const Survey::Stack& stack) {
  return {thread.tid(), "in ", stack, thread.registers.restarts()};
}

}  // namespace

HeldThread& pick_loading_thread(const Survey& survey, Pause& pause, const Stacks& stacks) {
  HeldThread* best = nullptr;
  auto stack = stacks.begin();
  for (HeldThread& thread : pause.threads) {
    const bool able = can_load(survey, thread, *stack);
    // Any other thread would wait for this one, which may be waiting for it.
    if (has_loader_lock(survey, *stack)) {
      if (!able) throw because_of(thread, *stack);
      return thread;
    }
    // One that is idle will not be missed.
    if (able && (best == nullptr || (thread.registers.restarts() && !best->registers.restarts())))
      best = &thread;
    ++stack;
  }
  if (best == nullptr) throw because_of(pause.threads.front(), stacks.front());
  return *best;
}

void check_ready_for_session(const Survey& survey, const Pause& pause, const Stacks& stacks) {
  auto stack = stacks.begin();
  for (const HeldThread& thread : pause.threads) {
    // A library that is being loaded is on the loader's list before it is relocated.
    const bool loading = first_loader_frame(survey, *stack) != stack->size() && !thread.registers.restarts();
    // The last session's memory is about to go. A thread that only makes the program's system call will cope.
    const SurveyedModule* innermost = survey.module_at(thread.registers.address());
    const bool in_agent = innermost != nullptr && innermost->is_own() &&
                          (!thread.registers.restarts() || thread.registers.is_in_own_syscall());
    if (loading || in_agent) throw because_of(thread, *stack);
    if (!has_room(survey, thread, kRoomForErrand)) throw BadMoment{thread.tid(), "nearly out of stack"};
    ++stack;
  }
}

}  // namespace stratrace::attach
