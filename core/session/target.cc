#include "session/target.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "support/error.h"

namespace stratrace::session {

File open_pidfd(pid_t pid) { return File(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

File open_process(pid_t pid) {
  File pidfd = open_pidfd(pid);
  if (!pidfd && errno == ENOSYS) throw Error("Stratrace needs Linux 5.3 or later");
  if (!pidfd && (errno == EINVAL || errno == ENOENT))
    throw Error(fmt::format("{} is a thread; give its process's id", pid));
  checked(pidfd.descriptor(), fmt::format("attach to process {}", pid));
  return pidfd;
}

void Target::adopt(pid_t pid) {
  pid_ = pid;
  pidfd_ = open_process(pid);
}

}  // namespace stratrace::session
