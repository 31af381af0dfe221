#include "agent/syscalls.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "agent/ring.h"
#include "agent/spawn.h"

namespace stratrace::agent {
namespace {

using wire::Kind;
using Arguments = Registers::Arguments;

constexpr syscall_rule kUnknownCall{6, {}};

const syscall_rule& rule_for(long number) {
  const bool known = number >= 0 && number < SYSCALL_RULE_COUNT;
  return known ? process.settings.syscall_rules[number] : kUnknownCall;
}

uint32_t id_for(long number) { return std::min<uint32_t>(number, SYSCALL_32_BIT - 1); }

// The length of the string copied, or -1. Most are short, so they are read a little at a time.
long read_string(char* to, uint64_t from) {
  for (size_t done = 0; done < CAPTURE_MAX_STRING;) {
    const size_t step =
        std::min({size_t{256}, wire::kPageSize - (from + done) % wire::kPageSize, CAPTURE_MAX_STRING - done});
    if (read_safely(to + done, from + done, step) != step) return -1;
    if (const void* end = std::memchr(to + done, 0, step)) return static_cast<const char*>(end) - to;
    done += step;
  }
  return CAPTURE_MAX_STRING - 1;
}

long read_capture(char* to, const capture_rule& rule, const Arguments& arguments) {
  const uint64_t from = arguments.words[rule.argument];
  if (rule.shape == CAPTURE_STRING) return read_string(to, from);
  auto size =
      static_cast<uint32_t>(rule.shape == CAPTURE_FIXED ? rule.size : arguments.words[rule.argument + 1]);
  if (rule.shape == CAPTURE_SIZED_INDIRECT &&
      read_safely(&size, arguments.words[rule.argument + 1], sizeof size) != sizeof size) {
    return -1;
  }
  size = std::min<uint32_t>(size, CAPTURE_MAX_STRUCT);
  return read_safely(to, from, size) == size ? long{size} : -1;
}

// `captured` says whether any capture may be taken at this end of the call.
void report(Kind kind, long number, const Arguments& arguments, std::span<const uint64_t> words,
            bool captured) {
  const auto wanted = [&](const capture_rule& rule) {
    return captured && rule.shape != CAPTURE_NOTHING &&
           (rule.at_return != 0) == (kind == Kind::syscall_return) && arguments.words[rule.argument] != 0;
  };
  const auto& captures = rule_for(number).captures;
  if (std::none_of(std::begin(captures), std::end(captures), wanted)) {
    return append_words(wire::header(kind, id_for(number), words.size()), words.data());
  }
  SlowRecord record(kind, id_for(number), words);
  static_assert(CAPTURES_PER_CALL * (sizeof(capture_header) + CAPTURE_MAX_STRING) <= wire::kMaxBytes);
  for (const capture_rule& rule : captures) {
    if (!record || !wanted(rule)) continue;
    char* const start = record.room().data();
    const long size = read_capture(start + sizeof(capture_header), rule, arguments);
    const capture_header header{rule.argument, size >= 0, static_cast<uint16_t>(std::max(size, 0L))};
    std::memcpy(start, &header, sizeof header);
    record.grow(sizeof header + header.size);
  }
}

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

void begin(long number, const Arguments& arguments, uint64_t stack_pointer) {
  if (process.kernel_pressure->load(std::memory_order_relaxed) != 0) wait_for_kernel_buffer();
  if (process.settings.inline_syscalls) {
    const auto& [a] = arguments;
    const uint64_t words[] = {stack_pointer, a[0], a[1], a[2], a[3], a[4], a[5]};
    report(Kind::syscall_entry, number, arguments, {words, 1 + rule_for(number).argument_count}, true);
  }
}

// A signal handler may make a cancellable call of its own, which is told apart by its stack.
__thread struct {
  const uint64_t* stack;
  long number;
} cancellable;

long perform(long number, const Arguments& arguments) {
  if (number == SYS_execve || number == SYS_execveat) return exec_with_agent(number, arguments);
  if (enters_sandbox(number, arguments)) {
    emit(Kind::agent_left, 0);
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

void on_syscall(Registers& registers, uint64_t stack_pointer) {
  const long number = registers.value();
  const Arguments arguments = registers.syscall_arguments();
  // These depend on the stack that they are made from. All others are made here, where a cancelled thread
  // can unwind.
  const bool spawns =
      number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
  const bool in_place = spawns || number == SYS_rt_sigreturn;
  if (!reporting()) {
    return in_place ? registers.syscall_in_place()
                    : registers.syscall_done(sys::for_program(number, arguments.words));
  }
  begin(number, arguments, stack_pointer);
  if (spawns && before_spawn(number, arguments)) return registers.syscall_in_place_then_hook();
  if (number == SYS_rt_sigreturn)
    report_syscall_return(number, arguments, value_after_sigreturn(stack_pointer));
  if (in_place) return registers.syscall_in_place();
  const long result = perform(number, arguments);
  report_syscall_return(number, arguments, result);
  registers.syscall_done(result);
}

void before_cancellable(const Registers& registers, const uint64_t* stack) {
  if (!reporting()) return;
  cancellable = {stack, registers.cancellable_number()};
  begin(cancellable.number, registers.cancellable_arguments(stack), reinterpret_cast<uint64_t>(stack));
}

void after_cancellable(const Registers& registers, const uint64_t* stack) {
  report_syscall_return(cancellable.stack == stack ? cancellable.number : -1, registers.syscall_arguments(),
                        registers.value());
}

void report_syscall_return(long number, const Arguments& arguments, long result) {
  if (!process.settings.inline_syscalls || !reporting()) return;
  const uint64_t words[] = {static_cast<uint64_t>(result)};
  report(Kind::syscall_return, number, arguments, words, !sys::failed(result));
}

void report_stack(wire::StackChange change, const stack_t& stack) {
  const auto start = reinterpret_cast<uint64_t>(stack.ss_sp);
  emit(Kind::stack, wire::id(change), {start, start + stack.ss_size});
}

size_t read_safely(void* to, uint64_t from, size_t size) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  return std::max(sys::own(SYS_process_vm_readv, sys::own(SYS_gettid), &local, 1, &remote, 1, 0), 0L);
}

}  // namespace stratrace::agent
