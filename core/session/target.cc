#include "session/target.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "support/error.h"

namespace stratrace::session {

File open_pidfd(pid_t pid) { return File(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

void Target::adopt(pid_t pid) {
  pid_ = pid;
  pidfd_ = open_pidfd(pid);
  if (!pidfd_ && errno == ENOSYS) throw Error("Stratrace needs Linux 5.3 or later");
  if (!pidfd_ && (errno == EINVAL || errno == ENOENT))
    throw Error(fmt::format("{} is a thread; give its process's id", pid));
  checked(pidfd(), fmt::format("watch process {}", pid));
}

}  // namespace stratrace::session
