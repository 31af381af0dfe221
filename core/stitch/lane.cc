#include "stitch/lane.h"

#include <algorithm>

namespace stratrace::stitch {
namespace {

bool is_native_at(const Frame& frame, uint32_t slot_tag) {
  return frame.function->layer == Layer::native && wire::slot_tag(frame.position.address) == slot_tag;
}

}  // namespace

std::vector<Frame> Lane::live_frames() const {
  std::vector<Frame> live;
  std::copy_if(frames_.begin(), frames_.end(), std::back_inserter(live),
               [](const Frame& frame) { return !frame.ended && frame.function->layer != Layer::kernel; });
  return live;
}

inline void Lane::push(const Moment& now, const Function& function, StackPosition position, Event& entry) {
  entry.function = &function;
  entry.stack_address = position.address;
  entry.inferred |= now.inferring;
  (function.is_script() ? scripts_ : machines_).push_back(frames_.size());
  frames_.emplace_back(&function, now.time, position, off_cpu);
  now.sink.event(entry);
}

void Lane::pop(const Moment& now, std::string_view captures) {
  const Frame& frame = frames_.back();
  Event end = event(EventType::end, now);
  --end.depth;
  end.function = frame.function;
  end.stack_address = frame.position.address;
  end.end = frame.end;
  end.value = frame.value;
  end.duration = now.time - frame.start;
  end.off_cpu = std::min(off_cpu - frame.off_cpu_before, end.duration);
  end.captures = captures;
  if (frame.ended && frame.function->is_script()) --ended_scripts_;
  frames_.pop_back();
  now.sink.event(end);
}

void Lane::settle(const Moment& now) {
  while (!frames_.empty() && frames_.back().ended) pop(now);
}

void Lane::enter_script(const Moment& now, const Function& function, std::string_view task,
                        std::span<const uint64_t> words) {
  if (ended_scripts_ != 0) flush_ended_scripts(now);
  Event entry = event(EventType::entry, now);
  entry.text = task;
  entry.arguments = words;
  if (!task.empty()) task_ = {std::string(task), frames_.size(), now.time};
  push(now, function, {}, entry);
  if (!suspended_spans_.empty()) resume_spans(now);
}

// A script function must not be drawn under one that has ended. The machine frames that hold up those ends
// are suspended for an instant, and come back as inferred.
void Lane::flush_ended_scripts(const Moment& now) {
  std::vector<Frame> lifted;
  while (ended_scripts_ != 0) {
    if (Frame& top = frames_.back(); !top.ended) {
      lifted.insert(lifted.begin(), top);
      top.end = End::suspended;
      machines_.pop_back();
    }
    pop(now);
  }
  settle(now);
  inherit(now, lifted);
}

void Lane::end_script(const Moment& now, End end, const Function* function) {
  if (has_spans_) [[unlikely]]
    return end_script_among_spans(now, end, function);
  size_t count = scripts_.size();
  while (count != 0 && function != nullptr && frames_[scripts_[count - 1]].function != function) --count;
  while (count != 0 && scripts_.size() >= count) end_top_script(end);
  settle(now);
}

void Lane::agree_on_scripts(const Moment& now, std::span<const Function* const> open) {
  size_t agreed = 0;
  for (; agreed < scripts_.size() && !open.empty() && frames_[scripts_[agreed]].function == open.back();
       ++agreed)
    open = open.first(open.size() - 1);
  while (scripts_.size() > agreed) end_top_script(End::returned);
  settle(now);
  for (auto function = open.rbegin(); function != open.rend(); ++function)
    enter_script({now.time, now.pid, now.tid, now.sink, true}, **function, {}, {});
}

void Lane::enter_machine(const Moment& now, const Function& function, StackPosition position,
                         const std::span<const uint64_t>& arguments, std::string_view captures,
                         const Origin* origin) {
  Event entry = event(EventType::entry, now);
  entry.arguments = {arguments.data(), arguments.size()};
  // Most have none, and one wide load of what the caller stored in halves would stall.
  if (!captures.empty()) entry.captures = captures;
  entry.origin = origin;
  push(now, function, position, entry);
}

void Lane::end_machine_frames(size_t keep, End end, std::optional<uint64_t> value) {
  while (machines_.size() > keep) {
    Frame& frame = frames_[machines_.back()];
    machines_.pop_back();
    frame.ended = true;
    frame.end = machines_.size() == keep ? end : End::unwound;
    if (machines_.size() == keep) frame.value = value;
  }
}

bool Lane::is_on_top(uint32_t slot_tag) const {
  return !frames_.empty() && is_native_at(frames_.back(), slot_tag);
}

void Lane::return_native(const Moment& now, uint32_t slot_tag, uint64_t value) {
  if (is_on_top(slot_tag)) [[likely]] {
    machines_.pop_back();
    frames_.back().value = value;
    pop(now);
    return settle(now);
  }
  // There is no frame to find when setjmp returns for the second time.
  for (size_t index = machines_.size(); index-- > 0;) {
    if (!is_native_at(frames_[machines_[index]], slot_tag)) continue;
    // A system call that is still open here did return; the kernel's report of that was lost.
    if (index + 1 != machines_.size()) abandon_syscall(now);
    end_machine_frames(index, End::returned, value);
    return settle(now);
  }
}

void Lane::cut_native(const Moment& now, End end) {
  for (size_t index = machines_.size(); index-- > 0;) {
    if (!frames_[machines_[index]].function->has_stub) continue;
    end_machine_frames(index, end);
    return settle(now);
  }
}

void Lane::return_syscall(const Moment& now, uint64_t value, std::string_view captures) {
  while (end_kernel(now, End::open)) {
  }
  for (size_t index = machines_.size(); index-- > 0;) {
    const size_t depth = machines_[index];
    if (frames_[depth].function->layer != Layer::syscall) continue;
    end_machine_frames(index, End::returned, value);
    while (!frames_.empty() && frames_.back().ended) pop(now, frames_.size() == depth + 1 ? captures : "");
    return;
  }
}

void Lane::enter_kernel(const Moment& now, const Function& function) {
  if (machines_.empty() || frames_[machines_.back()].function->layer == Layer::native) return;
  enter_machine(now, function, frames_[machines_.back()].position, {});
}

bool Lane::end_kernel(const Moment& now, End end) {
  if (machines_.empty() || frames_[machines_.back()].function->layer != Layer::kernel) return false;
  end_machine_frames(machines_.size() - 1, end);
  settle(now);
  return true;
}

void Lane::abandon_syscall(const Moment& now) {
  while (end_kernel(now, End::open)) {
  }
  if (machines_.empty() || frames_[machines_.back()].function->layer != Layer::syscall) return;
  end_machine_frames(machines_.size() - 1, End::open);
  settle(now);
}

void Lane::unwind_to(const Moment& now, StackPosition position, uint64_t reach) {
  size_t keep = machines_.size();
  for (; keep != 0; --keep) {
    const StackPosition at = frames_[machines_[keep - 1]].position;
    // The signal stack may lie anywhere, but its frames are always the inner ones.
    const bool gone = at.on_signal_stack != position.on_signal_stack
                          ? at.on_signal_stack
                          : at.address < position.address && position.address - at.address <= reach;
    if (!gone) break;
  }
  if (keep == machines_.size()) return;
  end_machine_frames(keep, End::unwound);
  settle(now);
}

void Lane::inherit(const Moment& now, const std::vector<Frame>& frames) {
  for (const Frame& frame : frames) {
    Event entry = event(EventType::entry, now);
    entry.inferred = true;
    has_spans_ |= frame.function->is_span;
    push(now, *frame.function, frame.position, entry);
  }
}

void Lane::close(const Moment& now) {
  scripts_.clear();
  machines_.clear();
  while (!frames_.empty()) {
    if (!frames_.back().ended) frames_.back().end = End::open;
    pop(now);
  }
}

}  // namespace stratrace::stitch
