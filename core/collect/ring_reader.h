// Reading one ring, which an untrusted process writes.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "collect/clock.h"
#include "wire/arena.h"

namespace stratrace::collect {

class RingReader {
 public:
  RingReader(wire::Slot& slot, const std::byte* ring, size_t size) : slot_(&slot), ring_(ring), size_(size) {}

  [[nodiscard]] uint64_t head() const { return slot_->head.load(std::memory_order_acquire); }
  // Lets the writer reuse what has been read.
  void release() const { slot_->tail.store(tail_, std::memory_order_release); }

  // Reads up to the position `end`, and no record later than `latest`. Each goes to `handler`:
  //   handler(header, time, words)                    if it has no bytes
  //   handler(header, time, span of words, bytes)     if it has
  // The words and bytes are still in shared memory. Returns how many bytes of garbage were skipped.
  template <typename Handler>
  uint64_t read(uint64_t end, int64_t latest, const Clock::Line line, Handler&& handler) {
    uint64_t tail = tail_;
    uint64_t high = clock_high_;
    const uint64_t mask = size_ - sizeof(uint64_t);
    bool sound = end - tail <= size_;
    while (sound && tail != end) {
      const auto* record = reinterpret_cast<const uint64_t*>(ring_ + (tail & mask));
      const uint64_t first = __atomic_load_n(record, __ATOMIC_RELAXED);
      const auto header = static_cast<uint32_t>(first);
      uint64_t words = wire::count_of(header);
      const int64_t time = line.at(high | first >> 32);
      uint64_t size = (1 + words) * sizeof(uint64_t);
      if (wire::kind_of(header) == wire::Kind::clock) [[unlikely]] {
        sound = size <= end - tail;
        high = record[1] << 32;
      } else if (time > latest) [[unlikely]] {
        break;
      } else if (words != wire::kLongForm) [[likely]] {
        sound = size <= end - tail && handler(header, time, record + 1);
      } else {
        const uint64_t sizes = __atomic_load_n(record + 1, __ATOMIC_RELAXED);
        const size_t bytes = sizes >> 32;
        words = static_cast<uint32_t>(sizes);
        size = (2 + words) * sizeof(uint64_t) + wire::padded(bytes);
        sound = words <= wire::kMaxWords && bytes <= wire::kMaxBytes && size <= end - tail &&
                handler(header, time, std::span(record + 2, words),
                        std::string_view(reinterpret_cast<const char*>(record + 2 + words), bytes));
      }
      if (sound) tail += size;
    }
    clock_high_ = high;
    tail_ = sound ? tail : end;
    return sound ? 0 : std::clamp<uint64_t>(end - tail, sizeof(uint64_t), size_);
  }

  [[nodiscard]] bool is_at(uint64_t position) const { return position == tail_; }
  // Whether `position`, which the kernel read from the slot, is still to be reached.
  [[nodiscard]] bool is_ahead(uint64_t position) const { return position - tail_ <= size_; }

 private:
  wire::Slot* slot_;
  const std::byte* ring_;
  size_t size_;
  uint64_t tail_ = 0;
  uint64_t clock_high_ = 0;
};

}  // namespace stratrace::collect
