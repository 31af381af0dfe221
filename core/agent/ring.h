// The thread's ring: claiming it, waiting for room, and the records too long for the fast path.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "agent/state.h"

namespace stratrace::agent {

inline void emit(wire::Kind kind, uint32_t id, std::initializer_list<uint64_t> words = {}) {
  append_words(wire::header(kind, id, words.size()), words.begin());
}

// One record, written in place with signals held. False if the thread has no ring.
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
  SignalsHeld held_;
  Writer* writer_ = nullptr;
  uint32_t header_;
  uint32_t time_ = 0;
  std::span<const uint64_t> words_;
  uint64_t* start_ = nullptr;
  size_t byte_count_ = 0;
};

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

// Gives the thread a ring of its own, whatever it had before. Call with signals held.
void claim_ring(uint64_t fork_token = 0, bool after_exec = false);
// The thread is about to end.
void release_ring();

// Waits until the tracer has emptied the kernel's buffer.
void wait_for_kernel_buffer();

// Stops all reporting in this process for good. Makes no system call.
void turn_off();

}  // namespace stratrace::agent
