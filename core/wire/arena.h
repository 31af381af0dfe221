// The arena: one sparse memory file that the tracer shares with the whole traced tree.
//
// It holds a control block, a table of slots, and one ring for each slot. A thread claims a free slot, maps
// that slot's ring, and is its only writer; the collector is its only reader. `head` and `tail` count bytes
// and never wrap. A record starts at `position % size` and may run past the end of the ring into a spill
// area, so it is always contiguous.
//
// Any traced process can write all of this. The tracer validates what it reads, and the agent takes no code,
// address or size from it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "wire/record.h"

namespace stratrace::wire {

inline constexpr size_t kPageSize = 4096;
inline constexpr uint32_t kSlotCount = 8192;

constexpr size_t whole_pages(size_t bytes) { return (bytes + kPageSize - 1) & ~(kPageSize - 1); }

enum class SlotState : uint32_t { free, claimed, live, ended };

struct Slot {
  // The kernel programs read `head` and `muted` together.
  alignas(64) std::atomic<uint64_t> head;
  uint64_t muted;  // The thread is running the agent's own code.
  // Of a thread that does not wait for room: the events dropped so far, and those held back for now.
  std::atomic<uint64_t> dropped;
  std::atomic<uint64_t> held;

  alignas(64) std::atomic<uint64_t> tail;
  std::atomic<SlotState> state;
  uint32_t pid;
  uint32_t tid;
  uint32_t image;
  uint64_t fork_token;
  uint64_t claim_time;
  uint64_t serial;  // Orders the claims.
  bool after_exec;  // The first claim of a new image.
};

struct Arena {
  // A robust futex that holds the tracer's thread id. The tracer clears the id when it stops tracing, and the
  // kernel does if the tracer dies.
  alignas(64) std::atomic<uint32_t> tracer;

  alignas(64) std::atomic<uint32_t> doorbell;  // Futex: 1 asks the collector for a round now.
  std::atomic<uint32_t> rounds;                // Futex: counts the collector's rounds.
  std::atomic<uint32_t> waiting;               // Someone waits on `rounds`.

  alignas(64) std::atomic<uint32_t> slots_used;  // No slot at or past this index was ever claimed.
  std::atomic<uint32_t> ringless_threads;
  std::atomic<uint32_t> sandboxed_processes;
  std::atomic<uint64_t> serials;  // For slots and fork tokens.

  Slot slots[kSlotCount];
};

// The first slots, which nearly every program stays within, get large rings; a thousand threads get small
// ones.
inline constexpr uint32_t kLargeRings = 32;
inline constexpr size_t kSpillSize = whole_pages(kMaxRecordSize + 64);
inline constexpr size_t kArenaHeadSize = whole_pages(sizeof(Arena));

constexpr size_t ring_size(uint32_t slot) { return slot < kLargeRings ? size_t{1} << 20 : size_t{1} << 16; }

constexpr size_t ring_offset(uint32_t slot) {
  const size_t large = slot < kLargeRings ? slot : kLargeRings;
  return kArenaHeadSize + large * ring_size(0) + (slot - large) * ring_size(kLargeRings) + slot * kSpillSize;
}

inline constexpr size_t kArenaSize = ring_offset(kSlotCount);

}  // namespace stratrace::wire
