#include "remote/thread_state.h"

#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include <bit>
#include <csignal>

#include "support/error.h"
#include "support/file.h"
#include "wire/kernel_event.h"

namespace stratrace::remote {
namespace {

// The kernel's own errors, which only a ptracer sees.
constexpr long kRestartSys = -512;
constexpr long kRestartNoIntr = -513;
constexpr long kRestartNoHand = -514;
constexpr long kRestartBlock = -516;

constexpr uint64_t kRedZone = 128;
constexpr size_t kMaxVectorState = 16 << 10;
constexpr size_t kLegacySize = 512;
constexpr size_t kHeaderSize = 64;

constexpr uint64_t bit_of(int signal) { return uint64_t{1} << (signal - 1); }

// Where a part of the state ends. The instruction is slow in a virtual machine.
uint32_t end_of_feature(unsigned feature) {
  static std::array<uint32_t, 64> ends;
  unsigned size = 0;
  unsigned offset = 0;
  unsigned unused = 0;
  if (ends[feature] == 0 && __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused) != 0)
    ends[feature] = offset + size;
  return ends[feature];
}

// The state as ptrace gives it, cut to the parts in use and marked as the kernel marks it for a handler.
std::string as_in_signal_frame(std::string state) {
  uint64_t in_use = 0;
  state.copy(reinterpret_cast<char*>(&in_use), sizeof in_use, kLegacySize);
  uint32_t size = kLegacySize + kHeaderSize;
  for (unsigned feature = 2; feature < 64; ++feature) {
    if ((in_use >> feature & 1) != 0) size = std::max(size, end_of_feature(feature));
  }
  const _fpx_sw_bytes marks{FP_XSTATE_MAGIC1, static_cast<uint32_t>(size + FP_XSTATE_MAGIC2_SIZE), in_use | 3,
                            size};
  state.resize(size);
  return state.replace(kLegacySize - sizeof marks, sizeof marks, bytes_of(marks))
      .append(bytes_of(FP_XSTATE_MAGIC2));
}

ucontext_t context_of(Registers own, uint64_t vector_state, uint64_t signal_mask) {
  if (own.restarts()) {
    own.rip -= 2;
    own.rax = own.orig_rax;
  }
  ucontext_t context{};
  context.uc_flags = 7;            // The state is extended, and has the stack segment.
  context.uc_stack.ss_flags = -1;  // Being invalid, this leaves the signal stack as it is.
  const unsigned long long saved[] = {own.r8,
                                      own.r9,
                                      own.r10,
                                      own.r11,
                                      own.r12,
                                      own.r13,
                                      own.r14,
                                      own.r15,
                                      own.rdi,
                                      own.rsi,
                                      own.rbp,
                                      own.rbx,
                                      own.rdx,
                                      own.rax,
                                      own.rcx,
                                      own.rsp,
                                      own.rip,
                                      own.eflags,
                                      own.cs | own.ss << 48};
  std::memcpy(context.uc_mcontext.gregs, saved, sizeof saved);
  context.uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(vector_state);
  std::memcpy(&context.uc_sigmask, &signal_mask, sizeof signal_mask);
  return context;
}

}  // namespace

const size_t kInterruptedAddressOffset = offsetof(ucontext_t, uc_mcontext.gregs) + REG_RIP * sizeof(greg_t);

Registers Registers::of(pid_t tid) {
  Registers registers{};
  checked(ptrace(PTRACE_GETREGS, tid, nullptr, &registers), "read a thread's registers");
  return registers;
}

void Registers::store(pid_t tid) const { ptrace(PTRACE_SETREGS, tid, nullptr, this); }

bool Registers::is_in_own_syscall() const { return (r12 ^ rip) == OWN_SYSCALL_MARK; }

void Registers::replace_syscall(long number, uint64_t first, uint64_t second) {
  orig_rax = number;
  rdi = first;
  rsi = second;
}

bool Registers::restarts() const {
  const long result = syscall_result();
  return syscall_number() >= 0 && (result == kRestartSys || result == kRestartNoIntr ||
                                   result == kRestartNoHand || result == kRestartBlock);
}

bool Registers::undo_interruption() {
  // close has freed the descriptor whatever it returns.
  if (syscall_number() < 0 || syscall_number() == SYS_close || syscall_result() != -EINTR) return false;
  set_syscall_result(kRestartNoHand);
  return true;
}

bool Registers::restart_afresh() {
  if (!restarts() || syscall_result() != kRestartBlock || syscall_number() == SYS_restart_syscall)
    return false;
  set_syscall_result(kRestartNoHand);
  return true;
}

Loan::Loan(pid_t tid, const Registers& own, std::string_view scratch, uint64_t return_address,
           const Write& write)
    : tid_(tid), own_(own) {
  char longest[kMaxVectorState];
  iovec room{longest, sizeof longest};
  checked(ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &room), "read a thread's vector registers");
  checked(ptrace(PTRACE_GETSIGMASK, tid, sizeof signal_mask_, &signal_mask_), "read a thread's signal mask");
  vector_state_.assign(longest, room.iov_len);

  const std::string state = as_in_signal_frame(vector_state_);
  const uint64_t state_at = (own.rsp - kRedZone - state.size()) & ~uint64_t{63};
  scratch_ = (state_at - scratch.size()) & ~uint64_t{15};
  frame_ = ((scratch_ - sizeof(ucontext_t)) & ~uint64_t{15}) - sizeof return_address;
  std::string bytes(bytes_of(return_address));
  bytes.append(bytes_of(context_of(own, state_at, signal_mask_))).resize(scratch_ - frame_);
  bytes.append(scratch).resize(state_at - frame_);
  if (!write(frame_, bytes.append(state))) throw Error("a thread has no room on its stack");
}

void Loan::call(uint64_t function, uint64_t first, uint64_t second, int admitted) const {
  constexpr uint64_t kDirectionAndTrap = 0x500;
  Registers borrowed = own_;
  borrowed.replace_syscall(-1, first, second);
  borrowed.rip = function;
  borrowed.rsp = frame_;
  borrowed.eflags &= ~kDirectionAndTrap;
  borrowed.store(tid_);
  // A fault that is blocked would take the program's handler away.
  const uint64_t mask =
      ~(bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGILL) | bit_of(SIGFPE) | bit_of(admitted));
  ptrace(PTRACE_SETSIGMASK, tid_, sizeof mask, &mask);
}

void Loan::end() const {
  iovec state{const_cast<char*>(vector_state_.data()), vector_state_.size()};
  ptrace(PTRACE_SETREGSET, tid_, NT_X86_XSTATE, &state);
  ptrace(PTRACE_SETSIGMASK, tid_, sizeof signal_mask_, &signal_mask_);
  own_.store(tid_);
}

}  // namespace stratrace::remote
