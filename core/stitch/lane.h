// A lane: one call stack, with its script, native and system call frames in one nesting.
//
// Script frames and machine frames (native, system call and kernel) each end in order among themselves, but
// not always with respect to each other: the native function that reports a sub's end is still running when
// it does. So a frame that ends beneath a live one is only marked, and its end is emitted once it is on top.
#pragma once

#include <algorithm>
#include <vector>

#include "stitch/event.h"

namespace stratrace::stitch {

// A place on a machine stack.
struct StackPosition {
  uint64_t address = 0;
  bool on_signal_stack = false;
};

struct Frame {
  Frame(const Function* function, uint64_t start, StackPosition position, uint64_t off_cpu_before)
      : function(function), start(start), position(position), off_cpu_before(off_cpu_before) {}

  const Function* function;
  uint64_t start;
  StackPosition
      position;  // Of a native frame's return slot, or a system call's stack pointer. A span's number.
  uint64_t off_cpu_before;  // The lane's, at the entry.
  bool ended = false;
  bool overdue = false;  // A span that has been told to end, beneath a script frame that has not.
  End end = End::returned;
  std::optional<uint64_t> value;
};

// Who and when: what each event takes from the record that causes it.
struct Moment {
  uint64_t time;
  uint32_t pid;
  uint32_t tid;
  EventSink& sink;
  bool inferring = false;
};

class Lane {
 public:
  Lane(uint64_t id, uint64_t time) : id_(id), not_running_(time) {}

  // Member by member: GCC clears a braced Event with a string instruction, which doubles a call's cost.
  [[nodiscard]] Event event(EventType type, const Moment& now) const {
    Event event;
    event.type = type;
    event.time = now.time;
    event.pid = now.pid;
    event.tid = now.tid;
    event.lane = id_;
    event.depth = frames_.size();
    event.clock = clock(now);
    return event;
  }
  void switch_out(const Moment& now) { stopped_at_ = clock(now); }
  void switch_in(const Moment& now) {
    not_running_ = now.time - clock(now);
    stopped_at_ = ~uint64_t{0};
  }
  // The frames that a forked child inherits, outermost first.
  [[nodiscard]] std::vector<Frame> live_frames() const;
  [[nodiscard]] bool is_empty() const { return frames_.empty(); }

  void enter_script(const Moment& now, const Function& function, std::string_view task,
                    std::span<const uint64_t> words);
  // Null means the innermost.
  void end_script(const Moment& now, End end, const Function* function);

  // Ends and infers script frames until these, innermost first, are the ones that are open.
  void agree_on_scripts(const Moment& now, std::span<const Function* const> open);

  // Spans are script frames that need not nest with the others; see spans.cc.
  void enter_span(const Moment& now, const Function& span, uint64_t number);
  void end_span(const Moment& now, uint64_t number, End end);

  void enter_machine(const Moment& now, const Function& function, StackPosition position,
                     const std::span<const uint64_t>& arguments, std::string_view captures = {},
                     const Origin* origin = nullptr);
  // Whether a return from this slot would end the frame on top.
  [[nodiscard]] bool is_on_top(uint32_t slot_tag) const;
  void return_native(const Moment& now, uint32_t slot_tag, uint64_t value);
  // Ends the innermost frame that has a stub.
  void cut_native(const Moment& now, End end);
  void return_syscall(const Moment& now, uint64_t value, std::string_view captures);
  void abandon_syscall(const Moment& now);

  // Ignored outside a system call.
  void enter_kernel(const Moment& now, const Function& function);
  // Returns false if no kernel function is open.
  bool end_kernel(const Moment& now, End end);

  // Control has reached `position` without returning: machine frames below it, to `reach` bytes, are unwound.
  void unwind_to(const Moment& now, StackPosition position, uint64_t reach);

  void inherit(const Moment& now, const std::vector<Frame>& frames);
  // Ends every frame as open.
  void close(const Moment& now);

  // Where swapcontext will resume this lane.
  uint64_t resume_address = 0;
  // The sum of its waits.
  uint64_t off_cpu = 0;

 private:
  [[nodiscard]] uint64_t clock(const Moment& now) const {
    return std::min(now.time - not_running_, stopped_at_);
  }
  void push(const Moment& now, const Function& function, StackPosition position, Event& entry);
  void pop(const Moment& now, std::string_view captures = {});
  // Ends the innermost machine frames, leaving `keep` of them; all but the outermost end as unwound.
  void end_machine_frames(size_t keep, End end, std::optional<uint64_t> value = {});
  void settle(const Moment& now);
  void flush_ended_scripts(const Moment& now);
  void end_top_script(End end) {
    frames_[scripts_.back()].ended = true;
    frames_[scripts_.back()].end = end;
    scripts_.pop_back();
    ++ended_scripts_;
  }

  // Where a task's function is suspended: the task, how far the function is above its first frame, and which.
  using Berth = std::tuple<std::string, size_t, const Function*>;
  [[nodiscard]] std::optional<Berth> berth_of_top_script() const;
  void end_script_among_spans(const Moment& now, End end, const Function* function);
  void end_overdue_spans(const Moment& now);
  void resume_spans(const Moment& now);

  uint64_t id_;
  uint64_t not_running_;
  uint64_t stopped_at_ = ~uint64_t{0};
  std::vector<Frame> frames_;
  // The frames of each sort that have not ended, as indices into `frames_`.
  std::vector<uint32_t> scripts_;
  std::vector<uint32_t> machines_;
  size_t ended_scripts_ = 0;

  bool has_spans_ = false;  // It has ever had one.
  std::map<Berth, std::vector<Frame>> suspended_spans_;
  // The latest step of a task, and its first frame.
  struct {
    std::string name;
    size_t frame = 0;
    uint64_t start = 0;
  } task_;
};

}  // namespace stratrace::stitch
