// The registers of a thread that ptrace has stopped, and lending the thread to other code.
//
// A loan is safe against the tracer's death at any instant. The thread's own state is first written to its
// stack as a signal frame, and the code that it is sent to ends in rt_sigreturn.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace stratrace::remote {

// `mov $15, %rax; syscall`, which libc has for returning from signal handlers.
inline constexpr std::string_view kSignalReturnCode{"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9};
// Where a signal frame holds the interrupted address, from the handler's caller's stack pointer.
extern const size_t kInterruptedAddressOffset;

struct Registers : user_regs_struct {
  // Of a stopped thread. Throws Error if it has died.
  static Registers of(pid_t tid);
  void store(pid_t tid) const;

  [[nodiscard]] uint64_t address() const { return rip; }
  [[nodiscard]] uint64_t stack_pointer() const { return rsp; }
  [[nodiscard]] std::array<uint64_t, 8> for_unwinding() const {
    return {rip, rsp, rbp, rbx, r12, r13, r14, r15};
  }
  void go_to(uint64_t place) { rip = place; }

  [[nodiscard]] long syscall_number() const { return static_cast<long>(orig_rax); }  // -1 outside one.
  [[nodiscard]] std::array<uint64_t, 6> syscall_arguments() const { return {rdi, rsi, rdx, r10, r8, r9}; }
  [[nodiscard]] long syscall_result() const { return static_cast<long>(rax); }
  [[nodiscard]] bool is_in_own_syscall() const;
  // At a system call's entry.
  void replace_syscall(long number, uint64_t first, uint64_t second);
  void set_syscall_result(long result) { rax = result; }

  // The stop has interrupted a system call, which the kernel will start again unless a handler runs.
  [[nodiscard]] bool restarts() const;
  // Some calls answer a stop with EINTR, which the program would never have seen. Returns whether this one
  // did.
  bool undo_interruption();
  // Has the call start again under its own name rather than as restart_syscall, and so with its whole
  // timeout. Returns whether that is a change.
  bool restart_afresh();
};

class Loan {
 public:
  using Write = std::function<bool(uint64_t address, std::string_view bytes)>;

  // `own` is where the thread is to go on. `scratch` goes on its stack too. Throws Error if that fails.
  Loan(pid_t tid, const Registers& own, std::string_view scratch, uint64_t return_address,
       const Write& write);

  [[nodiscard]] uint64_t scratch() const { return scratch_; }
  // Sets the thread up to call `function`, with all signals blocked but faults and `admitted`.
  void call(uint64_t function, uint64_t first, uint64_t second, int admitted) const;
  // Puts back all of its state. It must be stopped for a signal or by PTRACE_INTERRUPT.
  void end() const;

 private:
  pid_t tid_;
  Registers own_;
  uint64_t signal_mask_ = 0;
  std::string vector_state_;
  uint64_t scratch_;
  uint64_t frame_;
};

}  // namespace stratrace::remote
