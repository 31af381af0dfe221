// The first process of a run: one that the tracer launches, or one that is already running.
#pragma once

#include <sys/types.h>

#include "support/file.h"
#include "support/notes.h"

namespace stratrace::session {

class Target {
 public:
  virtual ~Target() = default;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int pidfd() const { return pidfd_.descriptor(); }

  // The tracer is ready.
  virtual void release() const {}
  // Takes a signal that the tracer got. Returns false if it is the tracer's to act on.
  [[nodiscard]] virtual bool pass_on(int /*signal*/) const { return false; }
  // Call once the process has exited. Returns its wait status.
  [[nodiscard]] virtual int reap() const { return 0; }
  // Whether the tracer stays for the process's exit status, even when it has stopped tracing.
  [[nodiscard]] virtual bool is_awaited() const { return false; }
  // Notes what could not be seen in it.
  virtual void add_notes(Notes& notes) const = 0;
  // Throws Error if the program never started.
  virtual void check_outcome() const {}

 protected:
  // Throws Error if there is no such process.
  void adopt(pid_t pid);

 private:
  pid_t pid_ = 0;
  File pidfd_;
};

File open_pidfd(pid_t pid);

}  // namespace stratrace::session
