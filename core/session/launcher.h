// Starting the program.
//
// The process is forked first, while the tracer's descriptors, signal dispositions and limits are still the
// ones it was given. It then waits until the tracer is ready to follow it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "session/signal_witness.h"
#include "session/target.h"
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

class Launcher : public Target {
 public:
  // A process that is never released exits without running the program.
  Launcher(const Command& command, const wire::Rendezvous& rendezvous);

  [[nodiscard]] const Command& command() const { return command_; }
  // Has the process make a system call, and go on waiting.
  void nudge() const;

  void release() const override;
  // Takes a signal that the tracer got.
  void pass_on(int signal) const;
  [[nodiscard]] int reap() const override;
  void add_notes(Notes& notes) const override;
  void check_outcome() const override;

 private:
  // Shared with the process until it execs.
  struct Outcome;

  const Command& command_;
  Mapping outcome_;
  File gate_;
  SignalWitness witness_;
};

}  // namespace stratrace::session
