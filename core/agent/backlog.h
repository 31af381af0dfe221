// What a thread that may not wait keeps while its ring is full.
//
// Calls that begin and end in that while cancel out, and are only counted. What is left is the difference
// between the stack before and after: the ends of frames that the trace has, and the entries of frames that
// it lacks. Those are sent once there is room, so depth is right again. Names are all kept.
#pragma once

#include <span>
#include <string_view>

#include "agent/state.h"

namespace stratrace::agent {

// All zero is an empty one.
class Backlog {
 public:
  [[nodiscard]] bool is_active() const { return active_; }

  // Call with signals held.
  void activate();
  // False if it is not active, as when a signal handler has just flushed it. Safe in a handler, where it may
  // drop the record.
  bool hold(wire::Slot& slot, uint32_t header, std::span<const uint64_t> words);
  // Room for a name's record, in the ring's form, or null. Call with signals held.
  uint64_t* room_for_name();
  void keep_name(size_t size) { names_size_ += size; }

  // Writes records for as long as `send` takes them, which must leave room for a last mark. Call with signals
  // held.
  using Sender = bool (*)(uint32_t header, std::span<const uint64_t> words, std::string_view bytes);
  void flush(wire::Slot& slot, Sender send);

 private:
  struct Held {
    uint32_t header;
    uint64_t lane;
    uint64_t words[7];
  };

  [[nodiscard]] bool is_interrupted() const;
  void take(wire::Slot& slot, const Held& record);
  [[nodiscard]] Held* last_like(const Held& record);
  void cancel(wire::Slot& slot, Held* entry);
  bool flush_names(Sender send);
  bool flush_frames(Sender send);

  bool active_;
  bool overrun_;    // There was too much to hold, so what the thread has open is no longer known.
  uintptr_t busy_;  // The stack of the call of hold() that is under way.
  uint64_t lane_;   // The one that the ring's reader is in.
  size_t count_;
  size_t names_sent_;
  size_t names_size_;
  Held held_[1 << 15];
  alignas(8) char names_[16 << 20];
};

}  // namespace stratrace::agent
