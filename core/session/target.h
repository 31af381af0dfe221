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
  // Call once the process has exited. Returns its wait status.
  [[nodiscard]] virtual int reap() const { return 0; }
  // Notes what could not be seen in it.
  virtual void add_notes(Notes& notes) const = 0;
  // Throws Error if the program never started, or could not be attached to.
  virtual void check_outcome() const {}

 protected:
  // Throws Error if there is no such process.
  void adopt(pid_t pid);

 private:
  pid_t pid_ = 0;
  File pidfd_;
};

File open_pidfd(pid_t pid);
// The same, but throws Error if there is no such process.
File open_process(pid_t pid);

}  // namespace stratrace::session
