// Each fiber's open frames, and its lane.
//
// Ruby reports no returns for the frames that a stack overflow or a continuation skips. So each open frame is
// kept with its place on the fiber's stack, which grows downwards, and is ended once an event comes from
// above it.
#pragma once

#include "ruby/ruby_api.h"

namespace stratrace::ruby {

// A control frame's address. One less stands for the frame that it is about to push.
using Place = uintptr_t;
inline constexpr Place kLargestFrame = 64;
inline Place place_of(const ControlFrame* frame) { return reinterpret_cast<Place>(frame); }

struct OpenFrame {
  Place place;
  ID c_method;  // 0 for a Ruby method or a block.
  FunctionId id;
  FunctionId span;  // Around it; for `require` and the like.
};

class Fiber {
 public:
  // False if there is no memory for it.
  bool push(const OpenFrame& frame) {
    if (top_ == end_ && !grow()) [[unlikely]]
      return false;
    *top_++ = frame;
    return true;
  }
  [[nodiscard]] const OpenFrame* top() const { return top_ == base_ ? nullptr : top_ - 1; }
  void pop(End end) {
    --top_;
    leave(end, top_->id);
    leave(end, top_->span);
  }
  void unwind_below(Place place) {
    while (top_ != base_ && top_[-1].place < place) [[unlikely]]
      pop(End::unwound);
  }

  // These two do nothing, and say so, unless it is all that there is to do.
  bool try_push(Place place, ID c_method, FunctionId id) {
    return top_ != end_ && top_ != base_ && top_[-1].place > place && push({place, c_method, id, kNotTraced});
  }
  const OpenFrame* try_pop(Place place, ID c_method) {
    return top_ != base_ && top_[-1].place == place && top_[-1].c_method == c_method &&
                   top_[-1].span == kNotTraced
               ? --top_
               : nullptr;
  }

  // Null unless the event is from the fiber that ran last on this thread.
  static Fiber* still_running(const Event& event) {
    return event.context == current_context ? current : nullptr;
  }
  // The fiber that an event is from, or null. Its lane becomes the thread's.
  static Fiber* of(const Event& event) {
    return event.context == current_context ? current : switch_to(event);
  }
  // The fiber has ended, or it is a new one at the address of one that was collected.
  static void forget(const void* context);
  // The thread's next event will look its fiber up again.
  static void forget_current() { current_context = nullptr; }
  // For a thread that is stopped anywhere: gives it the lane of the fiber that it is running, if any, and
  // reports that one's frames.
  static void join_thread();
  static bool any_on_this_thread() { return current_context != nullptr; }

 private:
  bool grow();
  static Fiber* find(const void* context);
  static Fiber* switch_to(const Event& event);
  void inherit_frames(const Event& event);

  static inline __thread const void* current_context;
  static inline __thread Fiber* current;

  OpenFrame* base_;
  OpenFrame* top_;
  OpenFrame* end_;
  const void* context_;
  uint32_t session_;
  Fiber* next_;  // In its bucket.
};

}  // namespace stratrace::ruby
