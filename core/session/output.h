#pragma once

#include <functional>
#include <string>

#include "recording/block.h"

namespace stratrace::session {

// Where the trace goes. It is called on the collector's thread, but `say` on others too.
struct Output {
  recording::BlockSink& blocks;
  size_t column_size;
  bool live;  // Someone is watching: pass each round on at once, even an idle one.
  // Called when tracing is over, which may be before the program is. Not called if the output has failed.
  std::function<void()> close;
  std::function<void(const std::string& line)> say;
  // If set, this is called on the main thread once all is set up. False ends the run before the program
  // starts.
  std::function<bool(uint32_t pid)> ready;
  // If set, this is called each time that all the blocks up to `time` have been handed over. `asked` says
  // that SIGUSR1 has come since the last call.
  std::function<void(uint64_t time, bool asked)> flushed;
  // If set, tracing stops once this is true.
  std::function<bool()> has_enough;
};

}  // namespace stratrace::session
