// Reading a recording at a terminal: progress, and paging.
#pragma once

#include <functional>
#include <string>

#include "recording/recording_file.h"
#include "stitch/event.h"

namespace stratrace::cli {

class Replay {
 public:
  // Throws Error if the file is not a recording.
  explicit Replay(const std::string& path);

  // Feeds `sink`, and calls `then` while the functions that its events named still exist. With `progress`,
  // a long read says how far it is on stderr, if that is a terminal.
  void into(stitch::EventSink& sink, bool progress, const std::function<void()>& then = {});

  // What the recording could not see, and whether it is whole. It is complete before the sink's finish().
  [[nodiscard]] const std::vector<std::string>& closing_lines() const { return closing_lines_; }

 private:
  File file_;
  recording::RecordingReader reader_;
  std::vector<std::string> closing_lines_;
};

// Whether what is written there is sure not to meet a line of progress. A pipe may end at the terminal.
bool is_off_screen(const File& output);

// Sends stdout, and stderr if it is a terminal, through the user's pager from here on.
void start_pager();

}  // namespace stratrace::cli
