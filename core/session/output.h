#pragma once

#include <functional>
#include <string>

#include "recording/block.h"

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

}  // namespace stratrace::session
