// Starting the program.
//
// The process is forked first, while the tracer's descriptors, signal dispositions and limits are still the
// ones it was given. It then waits until the tracer is ready to follow it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "support/file.h"
#include "support/notes.h"
#include "wire/control.h"

namespace stratrace::session {

struct Account {
  std::string name;
  std::string home;
  uid_t uid;
  gid_t gid;
};

struct Command {
  // Throws Error if the program or the user does not exist.
  Command(std::vector<std::string> words, const std::optional<std::string>& user);

  std::vector<std::string> arguments;
  std::string path;
  std::optional<Account> account;
};

class Launcher {
 public:
  Launcher(const Command& command, const wire::Rendezvous& rendezvous);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  // A process that was never released exits without running the program.
  ~Launcher() = default;

  [[nodiscard]] const Command& command() const { return command_; }
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int pidfd() const { return pidfd_.descriptor(); }
  // Has the process make a system call, and go on waiting.
  void nudge() const;
  void release() const;

  // Call once the process has exited. Throws Error if the program never started.
  void check_outcome() const;
  // Notes why the program has no agent, if it has none.
  void note_refusal(Notes& notes) const;

 private:
  // Shared with the process until it execs.
  struct Outcome;

  const Command& command_;
  SharedMapping outcome_;
  File gate_;
  pid_t pid_ = 0;
  File pidfd_;
};

File open_pidfd(pid_t pid);

}  // namespace stratrace::session
