#include "attach/pause.h"

#include <linux/rseq.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

namespace stratrace::attach {
namespace {

using namespace std::chrono_literals;

char state_of(pid_t tid) { return *status_field(proc_text(tid, "status"), "State").data(); }

bool is_uninterruptible(pid_t tid) { return state_of(tid) == 'D'; }

BadMoment stuck_in_kernel(pid_t tid) {
  return {tid, fmt::format("in an uninterruptible wait, in {}", proc_text(tid, "wchan")), {}, true};
}

}  // namespace

HeldThread::~HeldThread() { ptrace(PTRACE_DETACH, tid_, nullptr, nullptr); }

std::optional<int> HeldThread::wait(Deadline deadline) const {
  const Deadline soon = std::chrono::steady_clock::now() + 100us;
  for (int status = 0;;) {
    const pid_t result = waitpid(tid_, &status, __WALL | WNOHANG);
    if (result != 0) return result > 0 ? status : 0;
    const Deadline now = std::chrono::steady_clock::now();
    if (now > deadline) return std::nullopt;
    if (now > soon) std::this_thread::sleep_for(20us);
  }
}

void HeldThread::interrupt(int signal) const {
  ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr);
  ptrace(PTRACE_CONT, tid_, nullptr, signal);
}

bool HeldThread::settle() const {
  // A thread that is only waiting for a processor is worth waiting for.
  for (const Deadline last = within(2s);;) {
    const std::optional<int> status = wait(within(5ms));
    if (!status && is_uninterruptible(tid_)) throw stuck_in_kernel(tid_);
    if (!status && std::chrono::steady_clock::now() > last) throw BadMoment{tid_, "not being scheduled"};
    if (!status) continue;
    if (!WIFSTOPPED(*status) || *status >> 16 == PTRACE_EVENT_STOP) return WIFSTOPPED(*status);
    interrupt(WSTOPSIG(*status));
  }
}

Pause::Pause(const Process& process, Scope scope) : process_(process) {
  // A thread that was still running may have started another.
  while (add_threads(scope) && (scope == Scope::all_threads || threads.empty())) {
  }
  if (threads.empty()) throw Refusal(Refusal::Cause::gone, "it has exited");
}

bool Pause::add_threads(Scope scope) {
  std::list<HeldThread> more;
  for (const pid_t tid : threads_of(process_.pid())) {
    if (std::any_of(threads.begin(), threads.end(),
                    [&](const HeldThread& held) { return held.tid() == tid; }))
      continue;
    if (ptrace(PTRACE_SEIZE, tid, nullptr, PTRACE_O_TRACESYSGOOD) == 0) {
      more.emplace_back(tid);
      if (scope == Scope::one_thread) break;
    } else if (const int error = errno; error == EPERM && std::strchr("ZX", state_of(tid)) == nullptr) {
      const Process explains(process_.pid());
      throw Refusal(Refusal::Cause::forbidden,
                    "ptrace is forbidden here, by a security module or a seccomp filter");
    }
  }
  for (const HeldThread& thread : more) ptrace(PTRACE_INTERRUPT, thread.tid(), nullptr, nullptr);
  // Each must be seen to, even after one has failed.
  std::optional<BadMoment> trouble;
  const bool any = !more.empty();
  for (auto thread = more.begin(); thread != more.end();) {
    try {
      if (thread->settle()) {
        take_registers(*thread);
        threads.splice(threads.end(), more, thread++);
        continue;
      }
    } catch (const BadMoment& moment) {
      trouble = moment;
    }
    ++thread;
  }
  if (trouble) throw BadMoment(*trouble);
  return any;
}

void Pause::take_registers(HeldThread& thread) const {
  thread.registers = remote::Registers::of(thread.tid());
  if (thread.registers.undo_interruption()) thread.keep_registers();

  // The kernel would abort a restartable sequence on its way back, but not if the thread runs other code
  // first.
  __ptrace_rseq_configuration area{};
  if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread.tid(), sizeof area, &area) < 0) return;
  const auto sequence = process_.read<rseq_cs>(
      process_.read<uint64_t>(area.rseq_abi_pointer + offsetof(rseq, rseq_cs)).value_or(0));
  if (sequence && thread.registers.address() - sequence->start_ip < sequence->post_commit_offset)
    thread.registers.go_to(sequence->abort_ip);
}

void Pause::restart_calls_afresh() {
  for (HeldThread& thread : threads) {
    if (thread.registers.restart_afresh()) thread.keep_registers();
  }
}

void Pause::release_all_but(const HeldThread& kept) {
  threads.remove_if([&](const HeldThread& thread) { return &thread != &kept; });
}

}  // namespace stratrace::attach
