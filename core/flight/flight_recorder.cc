#include "flight/flight_recorder.h"

#include "recording/recording_file.h"
#include "support/text.h"
#include "views/flow_line.h"

namespace stratrace::flight {
namespace {

// So that a service that is slow all day does not fill the disk.
constexpr uint64_t kQuietTime = 10'000'000'000;
constexpr unsigned kMostTriggeredFiles = 20;

}  // namespace

FlightRecorder::FlightRecorder(std::string path, uint64_t window, const std::vector<Trigger>& triggers,
                               std::function<void(std::string_view)> say)
    : path_(std::move(path)), window_(window), say_(std::move(say)), triggers_(triggers) {
  if (!triggers.empty()) present_.emplace(triggers_);
}

void FlightRecorder::take(const recording::Block& block) {
  size_ += blocks_.emplace_back(packer_.pack(block)).size() + sizeof(std::string);
  for (; size_ > window_; blocks_.pop_front()) {
    past_.take(unpacker_.unpack(blocks_.front()));
    size_ -= blocks_.front().size() + sizeof(std::string);
  }
  if (!present_) return;
  present_->take(block);
  watch_triggers(0);  // Before a flood can push a slow call out of the window.
}

void FlightRecorder::flushed(uint64_t time, bool asked) {
  time_ = time;
  if (asked) write(next_path(), "on SIGUSR1");
  if (present_) watch_triggers(time);
}

// A call that has yet to end is written at once, and again when it has.
void FlightRecorder::watch_triggers(uint64_t time) {
  const uint64_t now = std::max(time, present_->time());
  if (now < quiet_until_ || (triggered_files_ == kMostTriggeredFiles && triggered_path_.empty()))
    return triggers_.rearm(now);
  const std::optional<Triggers::SlowCall>& call = triggers_.slow_call(now);
  if (!call) return;
  if (triggered_path_.empty()) {
    triggered_path_ = next_path();
    write(triggered_path_,
          fmt::format("because {} took longer than {}{}", printable(call->name),
                      views::duration_text(call->limit),
                      ++triggered_files_ == kMostTriggeredFiles ? "; --trigger will write no more" : ""));
  } else if (call->ended) {
    write(triggered_path_, "");
  }
  if (!call->ended) return;
  triggered_path_.clear();
  quiet_until_ = now + kQuietTime;
}

void FlightRecorder::close() {
  if (present_) {
    present_->finish();
    watch_triggers(0);
  }
  const std::string path = next_path();
  write(path, path == path_ ? "" : "at the end");
}

std::string FlightRecorder::next_path() {
  return ++files_ == 1 ? path_ : fmt::format("{}.{}", path_, files_);
}

// A reader never meets half a file. A failure costs only this file.
void FlightRecorder::write(const std::string& path, std::string_view why) {
  const std::string partial = path + ".partial";
  try {
    recording::RecordingWriter writer(File::create_private(partial), std::nullopt);
    recording::BlockEncoder encoder(writer, writer.column_size());
    past_.write_checkpoint(encoder);
    encoder.flush();
    for (const std::string& block : blocks_) writer.take_packed(block);
    encoder.put(wire::Kind::watermark, 0, time_);  // The frames that are still open have lasted until now.
    encoder.flush();
    writer.close();
    checked(std::rename(partial.c_str(), path.c_str()), fmt::format("write {}", path));
    if (!why.empty()) say_(fmt::format("wrote {} {}", path, why));
  } catch (const Error& error) {
    std::remove(partial.c_str());
    say_(error.what());
  }
}

}  // namespace stratrace::flight
