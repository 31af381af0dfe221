#include "attach/sandbox.h"

#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <tuple>

#include "abi/machine.h"
#include "attach/process.h"
#include "syscalls/table.h"

namespace stratrace::attach {
namespace {

// Without these a borrowed thread could not get back, or the patches could not come out.
constexpr uint32_t kVital[] = {SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_tgkill,
                               SYS_getpid,       SYS_gettid,         SYS_madvise};
// All the others that the loader, the agent and the adapters make. They may fail.
constexpr uint32_t kOthers[] = {SYS_memfd_create,
                                SYS_openat,
                                SYS_read,
                                SYS_pread64,
                                SYS_pwrite64,
                                SYS_newfstatat,
                                SYS_fstat,
                                SYS_close,
                                SYS_fcntl,
                                SYS_faccessat,
                                SYS_fgetxattr,
                                SYS_getuid,
                                SYS_getgid,
                                SYS_geteuid,
                                SYS_getegid,
                                SYS_getppid,
                                SYS_getcpu,
                                SYS_brk,
                                SYS_mmap,
                                SYS_mremap,
                                SYS_mprotect,
                                SYS_munmap,
                                SYS_socket,
                                SYS_bind,
                                SYS_listen,
                                SYS_connect,
                                SYS_setsockopt,
                                SYS_sendmsg,
                                SYS_recvmsg,
                                SYS_futex,
                                SYS_wait4,
                                SYS_sched_yield,
                                SYS_sched_getaffinity,
                                SYS_prlimit64,
                                SYS_sigaltstack,
                                SYS_clock_gettime,
                                SYS_process_vm_readv};

Refusal sandboxed(std::string_view detail) {
  return {
      Refusal::Cause::forbidden,
      fmt::format(
          "it runs under a seccomp filter {}; as root, --layers syscall,kernel traces it without touching it",
          detail)};
}

std::string filter_count(pid_t id) {
  return std::string(status_field(proc_text(id, "status"), "Seccomp_filters"));
}

std::optional<bool> compare(uint16_t operation, std::optional<uint32_t> value,
                            std::optional<uint32_t> operand) {
  if (!value || !operand) return std::nullopt;
  switch (operation) {
    case BPF_JEQ: return *value == *operand;
    case BPF_JGT: return *value > *operand;
    case BPF_JGE: return *value >= *operand;
    default: return (*value & *operand) != 0;
  }
}

}  // namespace

// Follows every path. Only the accumulator is modelled, and only while it holds a known value.
std::set<uint32_t> possible_actions(std::span<const sock_filter> filter, uint32_t number) {
  using Value = std::optional<uint32_t>;
  std::set<uint32_t> actions;
  // Jumps only go forwards, so taking the earliest state first visits each once.
  for (std::set<std::pair<size_t, Value>> states{{0, {}}}; !states.empty();) {
    auto [at, value] = states.extract(states.begin()).value();
    const sock_filter step = at < filter.size() ? filter[at++] : sock_filter{BPF_RET | BPF_A};
    switch (BPF_CLASS(step.code)) {
      case BPF_RET:
        actions.insert((BPF_RVAL(step.code) == BPF_K ? step.k : value.value_or(SECCOMP_RET_KILL_PROCESS)) &
                       SECCOMP_RET_ACTION_FULL);
        continue;
      case BPF_JMP: {
        const std::optional<bool> taken =
            compare(BPF_OP(step.code), value, BPF_SRC(step.code) == BPF_K ? Value(step.k) : Value());
        if (BPF_OP(step.code) == BPF_JA) {
          at += step.k;
          break;
        }
        if (taken != false) states.emplace(at + step.jt, value);
        if (taken != true) states.emplace(at + step.jf, value);
        continue;
      }
      case BPF_LD: {
        const bool from_call = BPF_MODE(step.code) == BPF_ABS;
        value = from_call && step.k == offsetof(seccomp_data, nr)     ? Value(number)
                : from_call && step.k == offsetof(seccomp_data, arch) ? Value(machine::kAuditMachine)
                                                                      : Value();
        break;
      }
      case BPF_ALU:
        value = value && step.code == (BPF_ALU | BPF_AND | BPF_K) ? Value(*value & step.k) : Value();
        break;
      case BPF_MISC: value = BPF_MISCOP(step.code) == BPF_TAX ? value : Value(); break;
      default: break;
    }
    states.emplace(at, value);
  }
  return actions;
}

bool needs_sandbox_check(pid_t tid) {
  const std::string status = proc_text(tid, "status");
  const int mode = std::atoi(status_field(status, "Seccomp").data());
  if (mode == SECCOMP_MODE_STRICT) throw sandboxed("in strict mode");
  if (mode == SECCOMP_MODE_DISABLED) return false;
  const std::string_view count = status_field(status, "Seccomp_filters");
  return count.empty() || !shares_namespace(tid, "pid") || count != filter_count(1) ||
         count != filter_count(getpid());
}

void check_sandbox(pid_t tid) {
  std::vector<sock_filter> filter(BPF_MAXINSNS);
  for (long index = 0;; ++index) {
    const long size = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter.data());
    if (size < 0 && errno == ENOENT) return;
    if (size < 0)
      throw sandboxed(errno == EACCES
                          ? "that only root can read, and that might kill it for the agent's system calls"
                          : "that this kernel does not let anyone read");
    for (const auto& [numbers, may_fail] :
         {std::pair(std::span<const uint32_t>(kVital), false), {kOthers, true}}) {
      for (const uint32_t number : numbers) {
        for (const uint32_t action : possible_actions(std::span(filter).first(size), number)) {
          if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
              !(may_fail && action == SECCOMP_RET_ERRNO))
            throw sandboxed(fmt::format("that forbids {}, which the agent needs", syscalls::name_of(number)));
        }
      }
    }
  }
}

}  // namespace stratrace::attach
