// One thread's records, waiting for the watermark to pass them.
#pragma once

#include <algorithm>
#include <vector>

#include "recording/block.h"

namespace stratrace::stitch {

class RecordQueue {
 public:
  [[nodiscard]] bool empty() const { return first_ == end_; }
  [[nodiscard]] uint64_t front_time() const { return words_[first_ + 1]; }

  // Good until the next push().
  [[nodiscard]] recording::Record front() const {
    const uint64_t* at = &words_[first_];
    const auto header = static_cast<uint32_t>(at[0]);
    const size_t count = wire::count_of(header);
    return {wire::kind_of(header),
            wire::id_of(header),
            at[1],
            {at + 2, count},
            {reinterpret_cast<const char*>(at + 2 + count), at[0] >> 32}};
  }

  void pop() { first_ += size_in_words(wire::count_of(words_[first_]), words_[first_] >> 32); }

  void push(const recording::Record& record) {
    const size_t size = size_in_words(record.words.size(), record.bytes.size());
    if (end_ + size > words_.size()) make_room(size);
    uint64_t* at = &words_[end_];
    end_ += size;
    *at++ = wire::header(record.kind, record.id, record.words.size()) | uint64_t{record.bytes.size()} << 32;
    *at++ = record.time;
    for (const uint64_t word : record.words) *at++ = word;
    std::copy(record.bytes.begin(), record.bytes.end(), reinterpret_cast<char*>(at));
  }

 private:
  static size_t size_in_words(size_t words, size_t bytes) { return 2 + words + wire::padded(bytes) / 8; }

  void make_room(size_t size) {
    std::copy(words_.data() + first_, words_.data() + end_, words_.data());
    end_ -= std::exchange(first_, 0);
    words_.resize(std::max(words_.size(), 2 * (end_ + size)));
  }

  std::vector<uint64_t> words_;
  size_t first_ = 0;
  size_t end_ = 0;
};

}  // namespace stratrace::stitch
