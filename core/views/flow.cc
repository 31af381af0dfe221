#include "views/flow.h"

#include <algorithm>

namespace stratrace::views {
namespace {

using stitch::Event;
using stitch::EventType;

// A start-up that takes longer, or more lines, is shown in full: it may be what the user is looking for.
constexpr uint64_t kLongestStartup = 1'000'000'000;
constexpr size_t kMaxHeldLines = 500'000;

}  // namespace

Flow::Flow(File file, FlowStyle style, bool fold_startup, bool live)
    : out_(std::move(file)), lines_(style), fold_startup_(fold_startup), live_(live) {
  lines_.heading(out_.buffer());
}

void Flow::event(const Event& event) {
  if (starting_.empty() && !(fold_startup_ && event.type == EventType::exec && !event.inferred)) {
    lines_.line(out_.buffer(), event);
    return out_.flush_if_full();
  }
  if (event.type == EventType::script_start) fold(event);
  if (event.type == EventType::script_start || event.type == EventType::plain_program) {
    starting_.erase(event.lane);
  } else {
    hold(event);
  }
  if (held_.size() > kMaxHeldLines) starting_.clear();
  release_if_decided();
}

void Flow::hold(const Event& event) {
  fmt::memory_buffer text;
  lines_.line(text, event);
  const size_t line = released_ + held_.size();
  held_.emplace_back(text.data(), text.size());
  if (event.type == EventType::exec && !event.inferred) {
    starting_[event.lane] = {event, line + 1, {}, {}};
    held_.emplace_back();
    return;
  }
  const auto found = starting_.find(event.lane);
  if (found == starting_.end() || event.type == EventType::lost) return;
  Starting& lane = found->second;
  lane.lines.push_back(line);
  if (event.type == EventType::entry) lane.open_frames.push_back(line);
  if (event.type == EventType::end && !lane.open_frames.empty()) lane.open_frames.pop_back();
}

void Flow::fold(const Event& script_start) {
  const auto found = starting_.find(script_start.lane);
  if (found == starting_.end()) return;
  const Starting& lane = found->second;
  for (const size_t line : lane.lines) {
    if (!std::binary_search(lane.open_frames.begin(), lane.open_frames.end(), line))
      held_[line - released_].clear();
  }
  const size_t folded = lane.lines.size() - lane.open_frames.size();
  if (folded == 0) return;
  fmt::memory_buffer text;
  Event place = lane.exec;
  place.type = EventType::script_start;
  lines_.startup(text, place, folded, script_start.time - lane.exec.time);
  held_[lane.placeholder - released_] = fmt::to_string(text);
}

void Flow::release_if_decided() {
  size_t undecided = released_ + held_.size();
  for (const auto& [lane, starting] : starting_) undecided = std::min(undecided, starting.placeholder);
  for (; released_ < undecided; ++released_) {
    append(out_.buffer(), held_.front());
    held_.pop_front();
    out_.flush_if_full();
  }
}

void Flow::tick(uint64_t time) {
  std::erase_if(starting_,
                [&](const auto& entry) { return time - entry.second.exec.time > kLongestStartup; });
  release_if_decided();
  if (live_) out_.flush();
}

void Flow::finish() {
  starting_.clear();
  release_if_decided();
  out_.flush();
}

}  // namespace stratrace::views
