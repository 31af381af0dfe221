#include "views/repeats.h"

#include "syscalls/decode.h"

namespace stratrace::views {
namespace {

using stitch::Event;
using stitch::EventType;

// Fewer lines than this are quicker to read than to miss.
constexpr uint64_t kFewestFolded = 8;

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

uint64_t shape_of(const Event& event) {
  uint64_t shape = mix(
      reinterpret_cast<uint64_t>(event.function) << 8 | wire::id(event.type) << 4 | wire::id(event.end), 1);
  if (event.type == EventType::end) {
    const bool may_fail = event.value && event.function->layer == wire::Layer::syscall;
    return may_fail ? mix(shape, syscalls::error_of(static_cast<int64_t>(*event.value))) : shape;
  }
  if (event.type == EventType::kernel_mark) shape = mix(shape, wire::id(event.mark));
  if (event.type != EventType::entry) {
    for (const uint64_t word : event.arguments) shape = mix(shape, word);
  }
  for (const std::string_view text : {event.captures, event.text}) {
    if (!text.empty()) shape = mix(shape, std::hash<std::string_view>()(text));
  }
  return shape;
}

}  // namespace

void Repeats::event(const Event& event) {
  const bool foldable = event.function != nullptr || event.type == EventType::kernel_mark;
  if (event.lane != lane_ || !foldable) restart();
  lane_ = event.lane;
  // A start-up is folded whole, and counts its own lines.
  if (!foldable || flow_.is_holding()) return flow_.event(event);

  hold(event);
  if (event.type == EventType::entry) {
    levels_.push_back({end_ - 1, shape_of(event)});
  } else if (event.type == EventType::end && levels_.size() > 1) {
    end_call(event);
  } else {
    levels_.back().shape = mix(levels_.back().shape, shape_of(event));
    levels_.back().run_shape = 0;
  }
}

void Repeats::hold(const Event& event) {
  if (end_ - first_ == kHeld) release(first_ + kHeld / 8);
  Line& line = held_[end_++ % kHeld];
  line.event.hold(event);
  line.repeat.count = 0;
}

void Repeats::end_call(const Event& end) {
  const uint64_t shape = mix(levels_.back().shape, shape_of(end));
  levels_.pop_back();
  Level& parent = levels_.back();
  parent.shape = mix(parent.shape, shape);
  if (shape != parent.run_shape || parent.run_start < first_) {
    parent = {parent.start, parent.shape, shape, end_};
    return;
  }
  Repeat& run = parent.run;
  run = {run.count + 1, run.total + end.duration, std::max(run.longest, end.duration)};
  if (!parent.folded && end_ - parent.run_start < kFewestFolded) return;
  parent.folded = true;
  // The line is placed by the entry of the first call that it stands for.
  held_[parent.run_start % kHeld].repeat = run;
  end_ = parent.run_start + 1;
}

void Repeats::release(uint64_t until) {
  for (; first_ < until; ++first_) {
    Line& line = held_[first_ % kHeld];
    if (line.repeat.count != 0) {
      flow_.repeat(line.event.get(), line.repeat);
    } else {
      flow_.event(line.event.get());
    }
  }
}

void Repeats::restart() {
  release(end_);
  levels_.assign(1, {});
}

void Repeats::finish() {
  restart();
  flow_.finish();
}

}  // namespace stratrace::views
