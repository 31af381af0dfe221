// The collector's thread: rounds until the tree has exited or there is a reason to stop, then the closing
// lines. It is the thread that a slow output holds up.
#pragma once

#include <atomic>
#include <thread>

#include "collect/collector.h"
#include "session/output.h"

namespace stratrace::session {

class Collection {
 public:
  // All of these are called on the collector's thread.
  struct Hooks {
    std::function<void()> dismiss;  // Turns off the sources.
    std::function<void(const std::stop_token& abandoned)> add_notes;
    std::function<void()> finished;
  };

  Collection(collect::Collector& collector, recording::BlockEncoder& encoder,
             const collect::SharedArena& arena, const Output& output, Notes& notes, Hooks hooks);

  // `reason` goes into the closing lines, unless it is empty.
  void stop(const char* reason);
  // See Output::flushed.
  void ask();

 private:
  void run(const std::stop_token& abandoned);
  void collect_rounds(const std::stop_token& abandoned);
  void close_output();

  collect::Collector& collector_;
  recording::BlockEncoder& encoder_;
  const collect::SharedArena& arena_;
  const Output& output_;
  Notes& notes_;
  Hooks hooks_;
  std::atomic<const char*> stop_reason_ = nullptr;
  std::atomic<bool> asked_ = false;
  std::jthread thread_;
};

}  // namespace stratrace::session
