// Hands each hook to the part of the agent that it concerns.
#include <ucontext.h>

#include "agent/backtrace.h"
#include "agent/calls.h"
#include "agent/captures.h"
#include "agent/modules.h"
#include "agent/ring.h"
#include "agent/scripts.h"
#include "agent/spawn.h"
#include "agent/stacks.h"
#include "agent/syscalls.h"
#include "agent/trampolines.h"

namespace stratrace::agent {

void on_hook(Registers* registers, HookFrame* frame) {
  using wire::Hook;
  using wire::Kind;
  using wire::StackChange;
  const uint32_t argument = static_cast<uint32_t>(frame->request) >> 8;
  uint64_t* const stack = frame->stack_pointer();
  const auto stack_address = reinterpret_cast<uint64_t>(stack);
  const uint64_t first_argument = registers->call_arguments().words[0];

  switch (static_cast<Hook>(frame->request)) {
    case Hook::syscall: return on_syscall(*registers, stack_address);
    case Hook::after_syscall: return after_spawn(registers->value());
    case Hook::before_cancellable: return before_cancellable(*registers, stack);
    case Hook::after_cancellable: return after_cancellable(*registers, stack);
    case Hook::call_in_place: return enter_in_place(argument, *registers, stack);
    case Hook::stack: return report_stack_copy();
    case Hook::copy: return copy_at_entry(argument, *registers, stack);
    case Hook::usdt: return;  // The gate takes it to on_usdt().
    case Hook::point: return emit(Kind::native_point, argument);
    case Hook::real_caller: return restore_real_caller(stack);
    case Hook::backtrace:
      return take_backtrace(*registers, *frame, static_cast<int32_t>(frame->request) >> 8);
    case Hook::find_object: return find_trampolines(*registers, *frame);
    case Hook::find_rules: return find_trampoline_rules(*registers, *frame);
    case Hook::stack_switched: return emit(Kind::stack, wire::id(StackChange::jumped), {stack_address});
    case Hook::swapcontext: return emit(Kind::stack, wire::id(StackChange::suspended), {stack_address + 8});
    case Hook::makecontext:
      return report_stack(StackChange::context_made, reinterpret_cast<ucontext_t*>(first_argument)->uc_stack);
    case Hook::loader_changed: return on_loader_change();
    case Hook::loader_calls:
      // The loader passes no exception when it is about to run constructors or destructors.
      if (first_argument == 0) probe_new_modules();
      return;
    case Hook::script_start: return emit(Kind::mark, wire::id(wire::Mark::script_start));
    case Hook::interpreter: return start_adapter(argument, reinterpret_cast<void*>(first_argument));
  }
}

}  // namespace stratrace::agent
