#include "syscalls/constants.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>
#include <map>
#include <vector>

namespace stratrace::syscalls {
namespace {

struct Constant {
  uint32_t value;
  std::string_view name;
};

// The bits under `choice_mask` are one of `choices`; the rest are `flags`, of which wider ones come first.
struct Vocabulary {
  uint32_t choice_mask;
  std::vector<Constant> choices;
  std::vector<Constant> flags;
  std::string_view zero = "0";
};

#define N(constant) {static_cast<uint32_t>(constant), #constant}

Vocabulary one_of(std::vector<Constant> choices) { return {~0U, std::move(choices), {}}; }
Vocabulary any_of(std::vector<Constant> flags, std::string_view zero = "0") {
  return {0, {}, std::move(flags), zero};
}

// clang-format off
const std::map<Type, Vocabulary>& vocabularies() {
  static const std::map<Type, Vocabulary> all = {
    {Type::access, any_of({N(R_OK), N(W_OK), N(X_OK)}, "F_OK")},
    {Type::advice, one_of({N(MADV_NORMAL), N(MADV_RANDOM), N(MADV_SEQUENTIAL), N(MADV_WILLNEED), N(MADV_DONTNEED),
        N(MADV_FREE), N(MADV_REMOVE), N(MADV_DONTFORK), N(MADV_DOFORK), N(MADV_HUGEPAGE), N(MADV_NOHUGEPAGE),
        N(MADV_DONTDUMP), N(MADV_DODUMP), N(MADV_WIPEONFORK)})},
    {Type::at_flags, any_of({N(AT_SYMLINK_NOFOLLOW), N(AT_REMOVEDIR), N(AT_SYMLINK_FOLLOW), N(AT_NO_AUTOMOUNT),
        N(AT_EMPTY_PATH), N(AT_RECURSIVE)})},
    {Type::clock, one_of({N(CLOCK_REALTIME), N(CLOCK_MONOTONIC), N(CLOCK_PROCESS_CPUTIME_ID),
        N(CLOCK_THREAD_CPUTIME_ID), N(CLOCK_MONOTONIC_RAW), N(CLOCK_REALTIME_COARSE), N(CLOCK_MONOTONIC_COARSE),
        N(CLOCK_BOOTTIME), N(CLOCK_TAI)})},
    {Type::clone_flags, any_of({N(CLONE_VM), N(CLONE_FS), N(CLONE_FILES), N(CLONE_SIGHAND), N(CLONE_PIDFD),
        N(CLONE_VFORK), N(CLONE_PARENT), N(CLONE_THREAD), N(CLONE_NEWNS), N(CLONE_SYSVSEM), N(CLONE_SETTLS),
        N(CLONE_PARENT_SETTID), N(CLONE_CHILD_CLEARTID), N(CLONE_CHILD_SETTID), N(CLONE_NEWCGROUP), N(CLONE_NEWUTS),
        N(CLONE_NEWIPC), N(CLONE_NEWUSER), N(CLONE_NEWPID), N(CLONE_NEWNET), N(SIGCHLD)})},
    {Type::domain, one_of({N(AF_UNSPEC), N(AF_UNIX), N(AF_INET), N(AF_INET6), N(AF_NETLINK), N(AF_PACKET),
        N(AF_VSOCK)})},
    {Type::epoll_op, one_of({N(EPOLL_CTL_ADD), N(EPOLL_CTL_DEL), N(EPOLL_CTL_MOD)})},
    {Type::fcntl_op, one_of({N(F_DUPFD), N(F_GETFD), N(F_SETFD), N(F_GETFL), N(F_SETFL), N(F_GETLK), N(F_SETLK),
        N(F_SETLKW), N(F_SETOWN), N(F_GETOWN), N(F_OFD_GETLK), N(F_OFD_SETLK), N(F_OFD_SETLKW), N(F_DUPFD_CLOEXEC),
        N(F_SETPIPE_SZ), N(F_GETPIPE_SZ), N(F_ADD_SEALS), N(F_GET_SEALS)})},
    {Type::fd_flags, any_of({N(O_NONBLOCK), N(O_DIRECT), N(O_CLOEXEC)})},
    {Type::flock_op, any_of({N(LOCK_SH), N(LOCK_EX), N(LOCK_UN), N(LOCK_NB)})},
    {Type::futex_op, {0x7f, {N(FUTEX_WAIT), N(FUTEX_WAKE), N(FUTEX_REQUEUE), N(FUTEX_CMP_REQUEUE), N(FUTEX_WAKE_OP),
        N(FUTEX_LOCK_PI), N(FUTEX_UNLOCK_PI), N(FUTEX_TRYLOCK_PI), N(FUTEX_WAIT_BITSET), N(FUTEX_WAKE_BITSET)},
        {N(FUTEX_PRIVATE_FLAG), N(FUTEX_CLOCK_REALTIME)}}},
    {Type::ioctl_op, one_of({N(TCGETS), N(TCSETS), N(TCSETSW), N(TCSETSF), N(TIOCGPGRP), N(TIOCSPGRP), N(TIOCGWINSZ),
        N(TIOCSWINSZ), N(TIOCSCTTY), N(FIONREAD), N(FIONBIO), N(FIOCLEX), N(FIONCLEX)})},
    {Type::map_flags, {MAP_TYPE, {N(MAP_SHARED), N(MAP_PRIVATE), N(MAP_SHARED_VALIDATE)},
        {N(MAP_FIXED), N(MAP_ANONYMOUS), N(MAP_GROWSDOWN), N(MAP_DENYWRITE), N(MAP_LOCKED), N(MAP_NORESERVE),
         N(MAP_POPULATE), N(MAP_STACK), N(MAP_HUGETLB), N(MAP_FIXED_NOREPLACE)}}},
    {Type::mask_op, one_of({N(SIG_BLOCK), N(SIG_UNBLOCK), N(SIG_SETMASK)})},
    {Type::msg_flags, any_of({N(MSG_OOB), N(MSG_PEEK), N(MSG_DONTROUTE), N(MSG_TRUNC), N(MSG_DONTWAIT), N(MSG_EOR),
        N(MSG_WAITALL), N(MSG_ERRQUEUE), N(MSG_NOSIGNAL), N(MSG_MORE), N(MSG_CMSG_CLOEXEC)})},
    {Type::open_flags, {O_ACCMODE, {N(O_RDONLY), N(O_WRONLY), N(O_RDWR)},
        {N(O_CREAT), N(O_EXCL), N(O_NOCTTY), N(O_TRUNC), N(O_APPEND), N(O_NONBLOCK), N(O_SYNC), N(O_DSYNC),
         N(O_DIRECT), N(O_NOFOLLOW), N(O_NOATIME), N(O_CLOEXEC), N(O_PATH), N(O_TMPFILE), N(O_DIRECTORY)}}},
    {Type::protection, any_of({N(PROT_READ), N(PROT_WRITE), N(PROT_EXEC)}, "PROT_NONE")},
    {Type::resource, one_of({N(RLIMIT_CPU), N(RLIMIT_FSIZE), N(RLIMIT_DATA), N(RLIMIT_STACK), N(RLIMIT_CORE),
        N(RLIMIT_RSS), N(RLIMIT_NPROC), N(RLIMIT_NOFILE), N(RLIMIT_MEMLOCK), N(RLIMIT_AS)})},
    {Type::shutdown_op, one_of({N(SHUT_RD), N(SHUT_WR), N(SHUT_RDWR)})},
    {Type::socket_level, one_of({N(SOL_SOCKET), N(IPPROTO_IP), N(IPPROTO_TCP), N(IPPROTO_UDP), N(IPPROTO_IPV6)})},
    {Type::socket_type, {0xf, {N(SOCK_STREAM), N(SOCK_DGRAM), N(SOCK_RAW), N(SOCK_SEQPACKET)},
        {N(SOCK_CLOEXEC), N(SOCK_NONBLOCK)}}},
    {Type::timer_flags, any_of({N(TIMER_ABSTIME)})},
    {Type::wait_flags, any_of({N(WNOHANG), N(WUNTRACED), N(WEXITED), N(WCONTINUED), N(WNOWAIT), N(__WALL)})},
    {Type::action_flags, any_of({{0x04000000, "SA_RESTORER"}, N(SA_ONSTACK), N(SA_RESTART), N(SA_NODEFER),
        N(SA_RESETHAND), N(SA_SIGINFO), N(SA_NOCLDSTOP), N(SA_NOCLDWAIT)})},
    {Type::arch_op, one_of({N(ARCH_SET_GS), N(ARCH_SET_FS), N(ARCH_GET_FS), N(ARCH_GET_GS)})},
    {Type::epoll_flags, any_of({N(EPOLLIN), N(EPOLLPRI), N(EPOLLOUT), N(EPOLLERR), N(EPOLLHUP), N(EPOLLRDHUP),
        N(EPOLLEXCLUSIVE), N(EPOLLONESHOT), N(EPOLLET)})},
    {Type::file_advice, one_of({N(POSIX_FADV_NORMAL), N(POSIX_FADV_RANDOM), N(POSIX_FADV_SEQUENTIAL),
        N(POSIX_FADV_WILLNEED), N(POSIX_FADV_DONTNEED), N(POSIX_FADV_NOREUSE)})},
    {Type::file_kind, one_of({N(S_IFREG), N(S_IFDIR), N(S_IFLNK), N(S_IFCHR), N(S_IFBLK), N(S_IFIFO), N(S_IFSOCK)})},
    {Type::poll_flags, any_of({N(POLLIN), N(POLLPRI), N(POLLOUT), N(POLLERR), N(POLLHUP), N(POLLNVAL), N(POLLRDHUP)})},
    {Type::prctl_op, one_of({N(PR_SET_PDEATHSIG), N(PR_GET_DUMPABLE), N(PR_SET_DUMPABLE), N(PR_SET_KEEPCAPS),
        N(PR_SET_NAME), N(PR_GET_NAME), N(PR_GET_SECCOMP), N(PR_SET_SECCOMP), N(PR_CAPBSET_READ), N(PR_CAPBSET_DROP),
        N(PR_SET_CHILD_SUBREAPER), N(PR_SET_NO_NEW_PRIVS), N(PR_SET_THP_DISABLE), N(PR_CAP_AMBIENT), N(PR_SET_VMA)})},
    {Type::random_flags, any_of({N(GRND_NONBLOCK), N(GRND_RANDOM), N(GRND_INSECURE)})},
    {Type::remap_flags, any_of({N(MREMAP_MAYMOVE), N(MREMAP_FIXED), N(MREMAP_DONTUNMAP)})},
    {Type::socket_option, one_of({N(SO_REUSEADDR), N(SO_TYPE), N(SO_ERROR), N(SO_BROADCAST), N(SO_SNDBUF), N(SO_RCVBUF),
        N(SO_KEEPALIVE), N(SO_LINGER), N(SO_REUSEPORT), N(SO_PASSCRED), N(SO_PEERCRED), {SO_RCVTIMEO, "SO_RCVTIMEO"},
        {SO_SNDTIMEO, "SO_SNDTIMEO"}, N(SO_ACCEPTCONN)})},
    {Type::tcp_option, one_of({N(TCP_NODELAY), N(TCP_CORK), N(TCP_KEEPIDLE), N(TCP_KEEPINTVL), N(TCP_KEEPCNT),
        N(TCP_DEFER_ACCEPT), N(TCP_INFO), N(TCP_QUICKACK), N(TCP_USER_TIMEOUT), N(TCP_FASTOPEN)})},
    {Type::timer, one_of({N(ITIMER_REAL), N(ITIMER_VIRTUAL), N(ITIMER_PROF)})},
    {Type::usage_of, one_of({N(RUSAGE_SELF), N(RUSAGE_CHILDREN), N(RUSAGE_THREAD)})},
    {Type::whence, one_of({N(SEEK_SET), N(SEEK_CUR), N(SEEK_END), N(SEEK_DATA), N(SEEK_HOLE)})},
  };
  return all;
}
// clang-format on

#undef N

}  // namespace

bool append_constant(std::string& out, Type type, uint64_t value) {
  const auto found = vocabularies().find(type);
  if (found == vocabularies().end()) return false;
  const Vocabulary& words = found->second;
  const size_t start = out.size();
  const auto add = [&](std::string_view name) { out.append(out.size() == start ? "" : "|").append(name); };
  auto rest = static_cast<uint32_t>(value);
  const auto choice = std::find_if(words.choices.begin(), words.choices.end(), [&](const Constant& constant) {
    return constant.value == (rest & words.choice_mask);
  });
  if (choice != words.choices.end()) {
    add(choice->name);
    rest &= ~words.choice_mask;
  }
  for (const Constant& flag : words.flags) {
    if ((rest & flag.value) != flag.value) continue;
    add(flag.name);
    rest &= ~flag.value;
  }
  if (rest != 0) add(fmt::format("{:#x}", rest));
  if (out.size() == start) add(words.zero);
  return true;
}

void append_signal(std::string& out, int signal) {
  const char* name = sigabbrev_np(signal);
  out += name != nullptr ? fmt::format("SIG{}", name) : fmt::to_string(signal);
}

std::string errno_name(int number) {
  switch (number) {
    case 512: return "ERESTARTSYS";
    case 513: return "ERESTARTNOINTR";
    case 514: return "ERESTARTNOHAND";
    case 516: return "ERESTART_RESTARTBLOCK";
    default: {
      const char* name = strerrorname_np(number);
      return name != nullptr ? name : fmt::format("E{}", number);
    }
  }
}

}  // namespace stratrace::syscalls
