#include "agent/syscalls.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

#include <tuple>

#include "agent/captures.h"
#include "agent/inline_source.h"
#include "agent/ring.h"
#include "agent/scripts.h"
#include "agent/spawn.h"

namespace stratrace::agent {
namespace {

using wire::Kind;
using Arguments = Registers::Arguments;

// A seccomp filter may kill the process for a call that only the agent makes, and strict mode forbids even
// reading the TSC. Calls that merely probe for seccomp, with arguments that cannot succeed, do not count.
bool enters_sandbox(long number, const Arguments& arguments) {
  const auto [operation, second, third] =
      std::tuple(static_cast<uint32_t>(arguments.words[0]), arguments.words[1], arguments.words[2]);
  if (number == SYS_seccomp) {
    return operation == SECCOMP_SET_MODE_STRICT ? second == 0
                                                : operation == SECCOMP_SET_MODE_FILTER && third != 0;
  }
  if (number != SYS_prctl) return false;
  if (operation == PR_SET_TSC) return second == PR_TSC_SIGSEGV;
  return operation == PR_SET_SECCOMP && (second == SECCOMP_MODE_STRICT || third != 0);
}

// A signal handler may make a cancellable call of its own, which is told apart by its stack.
__thread struct {
  const uint64_t* stack;
  long number;
} cancellable;

long perform(long number, const Arguments& arguments) {
  if (number == SYS_execve || number == SYS_execveat) return exec_with_agent(number, arguments);
  if (enters_sandbox(number, arguments)) {
    emit(Kind::mark, wire::id(wire::Mark::agent_left));
    ++process.arena->sandboxed_processes;
    turn_off();
  }
  if (number == SYS_exit) release_ring();
  if (number == SYS_setns || (number == SYS_unshare && (arguments.words[0] & CLONE_NEWPID) != 0)) {
    process.foreign_pids = true;
  }
  const long result = sys::for_program(number, arguments.words);
  if (number == SYS_sigaltstack && result == 0 && arguments.words[0] != 0) {
    stack_t now{};
    sys::own(SYS_sigaltstack, nullptr, &now);
    report_stack(wire::StackChange::signal_stack, now);
  }
  return result;
}

}  // namespace

void begin_syscall(long number, const Arguments& arguments, uint64_t stack_pointer) {
  if (process.kernel_pressure->load(std::memory_order_relaxed) != 0 && !process.settings.drop_when_full)
    wait_for_kernel_buffer();
  if (process.settings.context.identity) report_identity();
  if (process.settings.script_lines) report_script_line();
  if (process.settings.inline_syscalls) report_syscall_entry(number, arguments, stack_pointer);
  if (process.settings.drop_when_full) flush_before_blocking();
}

void on_syscall(Registers& registers, uint64_t stack_pointer) {
  const long number = registers.value();
  const Arguments arguments = registers.syscall_arguments();
  // These depend on the stack that they are made from. All others are made here, where a cancelled thread
  // can unwind.
  const bool spawns =
      number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
  const bool in_place = spawns || number == SYS_rt_sigreturn;
  if (process.settings.attached && !tracer_listens()) leave_if_due();
  if (!reporting()) {
    if (in_place) return registers.syscall_in_place();
    registers.syscall_done(sys::for_program(number, arguments.words));
    // Another tracer may have come meanwhile.
    return report_syscall_return(number, arguments, registers.value());
  }
  begin_syscall(number, arguments, stack_pointer);
  if (spawns && before_spawn(number, arguments)) return registers.syscall_in_place_then_hook();
  if (number == SYS_rt_sigreturn)
    report_syscall_return(number, arguments, value_after_sigreturn(stack_pointer));
  if (in_place) return registers.syscall_in_place();
  const long result = perform(number, arguments);
  if (process.settings.context.identity) report_identity();
  report_syscall_return(number, arguments, result);
  registers.syscall_done(result);
}

void before_cancellable(const Registers& registers, const uint64_t* stack) {
  if (!reporting()) return;
  cancellable = {stack, registers.cancellable_number()};
  begin_syscall(cancellable.number, registers.cancellable_arguments(stack),
                reinterpret_cast<uint64_t>(stack));
}

void after_cancellable(const Registers& registers, const uint64_t* stack) {
  report_syscall_return(cancellable.stack == stack ? cancellable.number : -1, registers.syscall_arguments(),
                        registers.value());
}

void report_stack(wire::StackChange change, const stack_t& stack) {
  const auto start = reinterpret_cast<uint64_t>(stack.ss_sp);
  emit(Kind::stack, wire::id(change), {start, start + stack.ss_size});
}

}  // namespace stratrace::agent
