#include "d/compiler.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <csignal>

#include "d/checker.h"

namespace stratrace::d {
namespace {

constexpr char kTypes[] = R"(
typedef char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t, longlong_t, hrtime_t;
typedef unsigned char uint8_t, uchar_t, u_char; typedef unsigned short uint16_t, ushort_t, u_short;
typedef unsigned uint32_t, uint_t, u_int, uid_t, gid_t, mode_t, socklen_t, in_addr_t, ipaddr_t;
typedef unsigned long long uint64_t, u_longlong_t;
typedef long intptr_t, ptrdiff_t, ssize_t, off_t, off64_t, offset_t, time_t, clock_t, intmax_t;
typedef unsigned long uintptr_t, size_t, ulong_t, u_long, dev_t, ino_t, uintmax_t, user_addr_t;
typedef int pid_t, id_t, processorid_t, wchar_t, boolean_t; typedef char *caddr_t; typedef uint16_t in_port_t;
typedef struct psinfo psinfo_t; typedef struct lwpsinfo lwpsinfo_t;
struct timespec { time_t tv_sec; long tv_nsec; }; typedef struct timespec timespec_t;
struct timeval { time_t tv_sec; long tv_usec; };
struct iovec { void *iov_base; size_t iov_len; };
struct in_addr { in_addr_t s_addr; };
struct sockaddr { uint16_t sa_family; char sa_data[14]; };
struct sockaddr_in { uint16_t sin_family; in_port_t sin_port; struct in_addr sin_addr; uint8_t sin_zero[8]; };
enum { NULL = 0, DTRACEFLT_UNKNOWN = 0, DTRACEFLT_BADADDR, DTRACEFLT_BADALIGN, DTRACEFLT_ILLOP, DTRACEFLT_DIVZERO,
       DTRACEFLT_NOSCRATCH, DTRACEFLT_KPRIV, DTRACEFLT_UPRIV, DTRACEFLT_TUPOFLOW, DTRACEFLT_BADSTACK };
)";

// The declarations that every program starts with. It may replace any of them.
Source prelude() {
#define NAMED(constant) std::pair<const char*, int>(#constant, constant)
  const auto constants = {NAMED(AF_UNIX),    NAMED(AF_INET),    NAMED(AF_INET6),    NAMED(CLD_EXITED),
                          NAMED(CLD_KILLED), NAMED(CLD_DUMPED), NAMED(EWOULDBLOCK), NAMED(ENOTSUP),
                          NAMED(O_ACCMODE),  NAMED(O_RDONLY),   NAMED(O_WRONLY),    NAMED(O_RDWR),
                          NAMED(O_APPEND),   NAMED(O_CREAT),    NAMED(O_EXCL),      NAMED(O_NONBLOCK),
                          NAMED(O_SYNC),     NAMED(O_TRUNC),    NAMED(O_CLOEXEC),   NAMED(AT_FDCWD),
                          NAMED(PROT_READ),  NAMED(PROT_WRITE), NAMED(PROT_EXEC)};
#undef NAMED
  std::string text = std::string(kTypes) + "enum {";
  for (const auto& [name, value] : constants) text += fmt::format("{} = {},", name, value);
  for (int number = 1; number <= EHWPOISON; ++number) {
    if (const char* name = strerrorname_np(number)) text += fmt::format("{} = {},", name, number);
    if (const char* name = sigabbrev_np(number)) text += fmt::format("SIG{} = {},", name, number);
  }
  return {"the built-in declarations", text + "};"};
}

}  // namespace

Compilation::Compilation(const std::vector<Source>& sources, std::vector<std::string> arguments,
                         const Options& options, const ArgumentTypes& argument_types)
    : options_(options), reader_(std::move(arguments), options_) {
  const Node& built_in = reader_.read(prelude());
  std::vector<Checker::Unit> units;
  for (const Source& source : sources) {
    units.push_back({&reader_.read(source), source.fields});
    if (units.back().items->children.empty() && !options_.allow_empty)
      fail(reader_.where, "D_EMPTY", "empty D program translation unit");
  }
  reader_.check_arguments_used();
  Checker(program_.emplace(options_), argument_types).check(built_in, units);
}

}  // namespace stratrace::d
