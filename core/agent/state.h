// What the agent knows about its process and its thread.
#pragma once

#include <csignal>

#include "abi/syscall.h"
#include "gates/gates.h"
#include "wire/control.h"

namespace stratrace::agent {

struct Process {
  wire::Settings settings;
  wire::Arena* arena;
  const std::atomic<uint32_t>* kernel_pressure;  // Not 0 while the kernel's buffer is over half full.
  Writer* writers;                               // One for each slot. A fork leaves the child's zeroed.
  std::atomic<uint32_t>* script_ids;             // Shared with forked children, which share the names too.
  std::atomic<bool> on;
  std::atomic<bool> must_leave;  // Its hooks are to come out once it is off.
  std::atomic<uint32_t> writers_used;
  std::atomic<uint32_t> session;  // See AgentApi.
  long greeted_pid;               // Its own number for the process that `settings.pid` names.
  bool has_restartable_sequences;
  bool has_uprobes;
  bool foreign_pids;  // The process may be in a pid namespace other than the tracer's.

  [[nodiscard]] bool kernel_follows() const { return settings.kernel_cookie != 0; }
};

struct Thread {
  uint32_t quiet;            // Above 0 while the agent's own work is running.
  bool borrowed;             // A vfork child is running on this thread's memory.
  bool ringless;             // There was no ring to be had, and the tracer has been told.
  int32_t marked_processor;  // The last that was marked in its ring, or -1.
  uint64_t lane;             // The key of the lane that an adapter last switched to.
};

#pragma GCC visibility push(hidden)
extern Process process;
extern __thread Thread thread;
#pragma GCC visibility pop

inline bool reporting() { return thread.quiet == 0 && process.on.load(std::memory_order_relaxed); }

inline uint64_t set_signal_mask(uint64_t mask) {
  uint64_t previous = 0;
  sys::own(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &previous, sizeof mask);
  return previous;
}

inline constexpr uint64_t kAllSignals = ~uint64_t{0};

class SignalsHeld {
 public:
  SignalsHeld() = default;
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() {
    if (!held_already_) set_signal_mask(previous_);
  }

  // Lets signals in for as long as `work` runs.
  template <typename Work>
  void admit_during(Work work) {
    if (held_already_) return work();
    set_signal_mask(previous_);
    work();
    previous_ = set_signal_mask(kAllSignals);
  }

 private:
  bool held_already_ = thread.quiet != 0;
  uint64_t previous_ = held_already_ ? kAllSignals : set_signal_mask(kAllSignals);
};

}  // namespace stratrace::agent
