// One traced run, from the launch to the closing lines.
//
// The main thread serves agents, signals and timers. The collector has a thread of its own, which is the one
// that a slow output holds up.
#pragma once

#include <functional>

#include "probes/selection.h"
#include "recording/block.h"
#include "session/launcher.h"
#include "session/options.h"

namespace stratrace::session {

// Where the trace goes. All of it is called on the collector's thread.
struct Output {
  recording::BlockSink& blocks;
  size_t column_size;
  bool live;  // Someone is watching: pass each round on at once, even an idle one.
  // Called when tracing is over, which may be before the program is. Not called if the output has failed.
  std::function<void()> close;
  std::function<void(const std::string& line)> say;
};

struct Result {
  int wait_status;  // Of the first process.
  bool output_failed;
};

class Session {
 public:
  // Checks the options and finds the program, and throws Error if there is something wrong with them.
  explicit Session(Options options);

  Result run(const Output& output);

 private:
  Options options_;
  probes::Selection selection_;
  std::string script_globs_;
  Command command_;
};

}  // namespace stratrace::session
