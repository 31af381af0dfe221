// One traced run, from the launch to the closing lines. The main thread serves agents, signals and timers.
#pragma once

#include "probes/selection.h"
#include "session/launcher.h"
#include "session/options.h"
#include "session/output.h"

namespace stratrace::session {

class Session {
 public:
  // Checks the options and finds the program, and throws Error if there is something wrong with them.
  explicit Session(Options options);

  // Returns the first process's wait status. If there is none, that is 0; with `like_dtrace`, -1.
  int run(const Output& output);

 private:
  Options options_;
  probes::Selection selection_;
  std::string script_globs_;
  std::optional<Command> command_;
};

}  // namespace stratrace::session
