#include "attach/errands.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "attach/modules.h"

namespace stratrace::attach {
namespace {

using namespace std::chrono_literals;
using remote::Registers;

// No file can have this name, so a loader that is left alone with it just fails.
constexpr std::string_view kNowhere = "/dev/null/";
constexpr int kSyscallStop = SIGTRAP | 0x80;

remote::Loan lend(const Process& process, const HeldThread& thread, std::string_view scratch,
                  uint64_t return_address) {
  return {thread.tid(), thread.registers, scratch, return_address,
          [&](uint64_t address, std::string_view bytes) { return process.write(address, bytes); }};
}

// A thread that is given up on finishes by itself.
int next_stop(const HeldThread& thread, Deadline deadline) {
  const std::optional<int> status = thread.wait(deadline);
  if (!status) throw Error(fmt::format("its thread {} was held up by a lock", thread.tid()));
  if (!WIFSTOPPED(*status)) throw Refusal(Refusal::Cause::gone, "it has exited");
  return *status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(*status);
}

// The header goes in last, so that a copy cut short is refused rather than mapped.
void fill(pid_t pid, long descriptor, const File& library) {
  const File copy(open(fmt::format("/proc/{}/fd/{}", pid, descriptor).c_str(), O_WRONLY | O_CLOEXEC));
  char header[sizeof(Elf64_Ehdr)];
  off_t offset = lseek(copy.descriptor(), sizeof header, SEEK_SET);
  ssize_t sent = offset;
  while (sent > 0) sent = sendfile(copy.descriptor(), library.descriptor(), &offset, 1 << 30);
  if (sent == 0 && pread(library.descriptor(), header, sizeof header, 0) == sizeof header)
    std::ignore = pwrite(copy.descriptor(), header, sizeof header, 0);
}

// Runs a function of libc to its return. `on_syscall` sees each entry, and may step over the call.
void call(const Process& process, HeldThread& thread, const Libc& libc, uint64_t function,
          const std::string& text, uint64_t second,
          const std::function<void(const Registers&, uint64_t text, const std::function<void()>& step)>&
              on_syscall) {
  const remote::Loan loan = lend(process, thread, {text.c_str(), text.size() + 1}, libc.signal_return);
  loan.call(function, loan.scratch(), second, SIGSEGV);
  const Deadline deadline = within(5s);
  const auto step = [&] {
    for (int signal = 0; signal != kSyscallStop; signal = next_stop(thread, deadline))
      ptrace(PTRACE_SYSCALL, thread.tid(), nullptr, signal);
  };
  while (true) {
    step();
    Registers now = Registers::of(thread.tid());
    if (now.syscall_number() == SYS_rt_sigreturn &&
        now.address() == libc.signal_return + remote::kSignalReturnCode.size()) {
      // That would cancel an interrupted sleep, so it is skipped, and kept in reserve.
      now.replace_syscall(-1, 0, 0);
      now.go_to(libc.signal_return);
      now.store(thread.tid());
      break;
    }
    on_syscall(now, loan.scratch(), step);
  }
  thread.interrupt(0);
  if (thread.settle()) loan.end();
}

}  // namespace

void load_library(const Process& process, HeldThread& thread, const Libc& libc, const File& library,
                  const std::string& name) {
  const std::string path = fmt::format("{}{}{}", kNowhere, kOwnMemoryFile, name);
  // The loader's opening of the file becomes the making of one.
  const auto on_syscall = [&](const Registers& entry, uint64_t text, const std::function<void()>& step) {
    if (entry.syscall_number() != SYS_openat || process.read_text(entry.syscall_arguments()[1]) != path)
      return step();
    Registers changed = entry;
    changed.replace_syscall(SYS_memfd_create, text + kNowhere.size(), MFD_CLOEXEC);
    changed.store(thread.tid());
    step();
    changed = entry;
    changed.set_syscall_result(Registers::of(thread.tid()).syscall_result());
    changed.store(thread.tid());
    if (changed.syscall_result() < 0)
      throw Error(fmt::format("it cannot open a file: {}",
                              std::strerror(static_cast<int>(-changed.syscall_result()))));
    fill(thread.tid(), changed.syscall_result(), library);
  };
  call(process, thread, libc, libc.dlopen, path, RTLD_NOW | RTLD_NODELETE, on_syscall);
}

void clear_loader_error(const Process& process, HeldThread& thread, const Libc& libc) {
  if (libc.dlerror != 0)
    call(process, thread, libc, libc.dlerror, "", 0,
         [](const auto& /*entry*/, auto /*text*/, const auto& step) { step(); });
}

int pick_ignored_signal(pid_t pid) {
  const std::string status = proc_text(pid, "status");
  const uint64_t wanted = std::strtoull(status_field(status, "SigCgt").data(), nullptr, 16) |
                          std::strtoull(status_field(status, "ShdPnd").data(), nullptr, 16);
  for (const int signal : {SIGURG, SIGWINCH, SIGCHLD}) {
    if ((wanted >> (signal - 1) & 1) == 0) return signal;
  }
  return SIGURG;  // Its handlers must expect false alarms anyway.
}

Errand::Errand(const Process& process, HeldThread& thread, uint64_t agent_entry, const wire::Slip& slip)
    : process_(process),
      thread_(thread),
      entry_(agent_entry),
      errand_(slip.errand),
      signal_(slip.signal),
      loan_(lend(process, thread, bytes_of(slip), 0)) {
  start();
}

void Errand::start() const {
  loan_.call(entry_, loan_.scratch(), 0, signal_);
  ptrace(PTRACE_CONT, thread_.tid(), nullptr, 0);
}

wire::Outcome Errand::finish(const std::function<void(int)>& take_listener) {
  bool faulted = false;
  for (const Deadline deadline = within(errand_ == wire::Errand::open_session ? 20s : 3s);;) {
    int signal = next_stop(thread_, deadline);
    siginfo_t info{};
    ptrace(PTRACE_GETSIGINFO, thread_.tid(), nullptr, &info);
    const bool fault =
        info.si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE);
    if (fault && errand_ == wire::Errand::join_thread && !std::exchange(faulted, true)) {
      start();  // The interpreter was in the middle of changing what its adapter read.
      continue;
    }
    if (fault ||
        (signal == signal_ && Registers::of(thread_.tid()).is_in_own_syscall() && info.si_code == SI_TKILL)) {
      const wire::Slip slip = process_.read<wire::Slip>(loan_.scratch()).value_or(wire::Slip{});
      if (fault || slip.outcome != wire::Outcome::listening) {
        loan_.end();
        return fault ? wire::Outcome::unfinished : slip.outcome;
      }
      if (take_listener) take_listener(slip.listener);
      signal = 0;
    }
    ptrace(PTRACE_CONT, thread_.tid(), nullptr, signal);
  }
}

}  // namespace stratrace::attach
