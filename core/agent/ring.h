// The thread's ring: claiming it, waiting for room, and the records too long for the fast path.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "agent/session.h"

namespace stratrace::agent {

inline void emit(wire::Kind kind, uint32_t id, std::initializer_list<uint64_t> words = {}) {
  append_words(wire::header(kind, id, words.size()), words.begin());
}

// Call with signals held.
void flush_backlog(Writer& writer);

// One record, written in place with signals held. False if the thread has no ring, or may not wait
// for room in it.
class SlowRecord {
 public:
  SlowRecord(wire::Kind kind, uint32_t id, std::span<const uint64_t> words);
  SlowRecord(const SlowRecord&) = delete;
  SlowRecord& operator=(const SlowRecord&) = delete;
  ~SlowRecord();

  explicit operator bool() const { return writer_ != nullptr; }

  // Adds bytes, as far as they fit.
  void add(std::string_view bytes);
  // For filling bytes in directly.
  [[nodiscard]] std::span<char> room() const;
  void grow(size_t bytes) { byte_count_ += bytes; }

 private:
  friend void flush_backlog(Writer& writer);
  // For a writer that is known to have room.
  SlowRecord(Writer& writer, uint32_t header, std::span<const uint64_t> words);
  void begin();

  SignalsHeld held_;
  Writer* writer_ = nullptr;
  bool in_backlog_ = false;
  uint32_t header_;
  uint32_t time_ = 0;
  std::span<const uint64_t> words_;
  uint64_t* start_ = nullptr;
  size_t byte_count_ = 0;
};

// A record whose bytes come from `fill(room)`, which returns their size, or 0 if they do not fit. Most fit on
// the stack, and then cost no system call. All must fit in wire::kMaxBytes.
template <typename Fill>
void emit_filled(wire::Kind kind, uint32_t id, std::span<const uint64_t> words, Fill fill) {
  uint64_t body[96];  // A record's long form: its sizes, its words, its bytes.
  uint64_t* end = body + 1;
  for (const uint64_t word : words) *end++ = word;
  const std::span room(reinterpret_cast<char*>(end), reinterpret_cast<char*>(std::end(body)));
  const size_t size = fill(room);
  body[0] = words.size() | size << 32;
  if (size != 0 &&
      try_append(wire::header(kind, id, wire::kLongForm), body, end - body + wire::padded(size) / 8))
    return;
  SlowRecord record(kind, id, words);
  if (record && size == 0) record.grow(fill(record.room()));
  record.add({room.data(), size});
}

void emit_text(wire::Kind kind, uint32_t id, std::string_view text);

// While one exists, the thread's calls are the agent's own and go unreported. Signals are held so that a
// handler's calls are not mistaken for them.
class Quiet {
 public:
  Quiet();
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet();

 private:
  SignalsHeld held_;
};

// The clock that records are timed by.
uint64_t read_clock();

// Gives the thread a ring of its own, whatever it had before. Call with signals held.
void claim_ring(uint64_t fork_token = 0, bool after_exec = false);
// The thread is about to end.
void release_ring();

// Waits until the tracer has emptied the kernel's buffer.
void wait_for_kernel_buffer();

// The thread may be about to block, so what it has held back is sent if there is any room at all.
void flush_before_blocking();

}  // namespace stratrace::agent
