// Holding a process's threads with ptrace.
//
// A thread that has yet to stop cannot be let go, except by the end of the thread that holds it. So each
// Pause belongs on a thread of its own.
#pragma once

#include <chrono>
#include <list>

#include "attach/process.h"
#include "elf/stack_walker.h"
#include "remote/thread_state.h"

namespace stratrace::attach {

// This instant will not do, because of what one thread is doing. A later one may.
struct BadMoment {
  pid_t tid;          // 0 if it is not known.
  std::string doing;  // Goes after "thread N is", and before the names on the stack.
  std::vector<elf::StackWalker::Frame> stack;
  bool blocked = false;  // In a system call.
};

using Deadline = std::chrono::steady_clock::time_point;
inline Deadline within(std::chrono::milliseconds time) { return std::chrono::steady_clock::now() + time; }

class HeldThread {
 public:
  explicit HeldThread(pid_t tid) : tid_(tid) {}
  HeldThread(const HeldThread&) = delete;
  HeldThread& operator=(const HeldThread&) = delete;
  ~HeldThread();

  [[nodiscard]] pid_t tid() const { return tid_; }
  // Its wait status, or nothing at the deadline.
  [[nodiscard]] std::optional<int> wait(Deadline deadline) const;
  // Asks it to stop where its registers can be set. It must be in some stop now, which ends with `signal`.
  void interrupt(int signal) const;
  // Waits for that, and lets other signals through. False if it has exited. Throws BadMoment if it takes
  // long.
  [[nodiscard]] bool settle() const;

  // Where it goes on. After changing them, call keep_registers().
  remote::Registers registers{};
  void keep_registers() const { registers.store(tid_); }

 private:
  pid_t tid_;
};

class Pause {
 public:
  enum class Scope : bool { one_thread, all_threads };

  // Throws a Refusal or a BadMoment.
  Pause(const Process& process, Scope scope);

  // See Registers::restart_afresh.
  void restart_calls_afresh();
  void release_all_but(const HeldThread& kept);

  std::list<HeldThread> threads;

 private:
  // False if there was none to add.
  bool add_threads(Scope scope);
  void take_registers(HeldThread& thread) const;

  const Process& process_;
};

}  // namespace stratrace::attach
