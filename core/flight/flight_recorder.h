// The flight recorder: the newest blocks in memory, written out on demand.
//
// A block that falls out of the window is stitched, and its events thrown away. So the stitcher always holds
// the state at the window's start, and each file opens with a checkpoint of that: names, threads and open
// frames.
#pragma once

#include <deque>
#include <functional>

#include "flight/triggers.h"
#include "recording/packing.h"
#include "stitch/stitcher.h"

namespace stratrace::flight {

class FlightRecorder : public recording::BlockSink {
 public:
  static constexpr uint64_t kSmallestWindow = 16 << 10;

  // The first file is `path`, and later ones have .2, .3 and so on added.
  FlightRecorder(std::string path, uint64_t window, const std::vector<Trigger>& triggers,
                 std::function<void(std::string_view)> say);

  void take(const recording::Block& block) override;
  // See session::Output.
  void flushed(uint64_t time, bool asked);
  void close();

  [[nodiscard]] size_t column_size() const { return std::min<uint64_t>(window_ / 16, 128 << 10); }

 private:
  struct Discard : stitch::EventSink {
    void event(const stitch::Event& /*event*/) override {}
  };

  std::string next_path();
  // `why` completes the line that announces it, unless it is empty.
  void write(const std::string& path, std::string_view why);
  void watch_triggers(uint64_t time);

  std::string path_;
  uint64_t window_;
  std::function<void(std::string_view)> say_;
  recording::Packer packer_;
  recording::Unpacker unpacker_;
  std::deque<std::string> blocks_;
  uint64_t size_ = 0;
  Discard discard_;
  stitch::Stitcher past_{discard_, stitch::Stitcher::Keep::definitions};
  unsigned files_ = 0;
  uint64_t time_ = 0;

  Triggers triggers_;
  std::optional<stitch::Stitcher> present_;
  std::string triggered_path_;  // Of the slow call under way.
  unsigned triggered_files_ = 0;
  uint64_t quiet_until_ = 0;
};

}  // namespace stratrace::flight
