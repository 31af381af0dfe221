// A block: a run of records, split into columns that compress well. It can be decoded on its own.
//
//   headers   4 bytes a record
//   times     a varint a record: nanoseconds since the previous record, modulo 2^64
//   words     a zigzag varint a word: its difference from the same word of the last record with a like
//             header. A long-form record first has two plain varints: its word count and its byte count
//   bytes     the records' bytes, one after another
//
// A live trace passes through blocks too, so it and a recording are read by the same code.
#pragma once

#include <array>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "support/error.h"
#include "wire/record.h"

namespace stratrace::recording {

enum Column : uint8_t { kHeaders, kTimes, kWords, kBytes, kColumnCount };
using Block = std::array<std::string_view, kColumnCount>;

inline constexpr size_t kMaxColumnSize = size_t{1} << 20;

struct Record {
  wire::Kind kind;
  uint32_t id;
  uint64_t time;
  std::span<const uint64_t> words;
  std::string_view bytes;

  // A record may come from a process that wrote garbage, so a word that is missing reads as 0.
  [[nodiscard]] uint64_t word(size_t index) const { return index < words.size() ? words[index] : 0; }
};

class BlockSink {
 public:
  virtual ~BlockSink() = default;
  virtual void take(const Block& block) = 0;
};

// The last words seen for each header, as both ends predict them.
class Predictions {
 public:
  static constexpr size_t kWidth = 8;

  uint64_t* for_header(uint32_t header) { return rows_[header * 0x9e3779b1U >> 23].data(); }
  void clear() { rows_ = {}; }

 private:
  alignas(64) std::array<std::array<uint64_t, kWidth>, 512> rows_{};
};

class BlockEncoder {
 public:
  // A block goes to `sink` once a column holds about `column_size` bytes.
  BlockEncoder(BlockSink& sink, size_t column_size);

  // Says which thread the following records belong to; 0 is none.
  void select(uint32_t thread) {
    if (thread == thread_) return;
    thread_ = thread;
    put_select();
  }

  // `header` says how many words there are.
  [[gnu::always_inline]] void put(uint32_t header, uint64_t time, const uint64_t* words) {
    encode(header, time, words, wire::count_of(header));
    if (ends_[kHeaders] >= limits_[kHeaders] || ends_[kWords] >= limits_[kWords]) [[unlikely]]
      flush();
  }
  void put(wire::Kind kind, uint32_t id, uint64_t time, std::span<const uint64_t> words = {},
           std::string_view bytes = {});

  // Hands over what there is, if anything. If the sink throws, that block is dropped.
  void flush();

 private:
  [[gnu::always_inline]] static char* put_varint(char* to, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *to++ = static_cast<char>(value | 0x80);
    *to++ = static_cast<char>(value);
    return to;
  }

  [[gnu::always_inline]] void encode(uint32_t header, uint64_t time, const uint64_t* words, size_t count) {
    char* const header_at = ends_[kHeaders];
    char* const time_at = ends_[kTimes];
    char* word_at = ends_[kWords];
    const uint64_t elapsed = time - std::exchange(time_, time);
    std::memcpy(header_at, &header, sizeof header);
    ends_[kHeaders] = header_at + sizeof header;
    ends_[kTimes] = put_varint(time_at, elapsed);
    if (count == 0) return;
    uint64_t* predicted = predictions_.for_header(header);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t word = words[i];
      const uint64_t difference = word - std::exchange(predicted[i % Predictions::kWidth], word);
      word_at = put_varint(word_at, difference << 1 ^ -(difference >> 63));
    }
    ends_[kWords] = word_at;
  }

  void put_select();
  void restart();

  BlockSink& sink_;
  std::array<std::unique_ptr<char[]>, kColumnCount> columns_;
  std::array<char*, kColumnCount> ends_{};
  std::array<char*, kColumnCount> limits_{};
  uint64_t time_ = 0;
  uint32_t thread_ = 0;
  Predictions predictions_;
};

struct Damaged : Error {
  Damaged() : Error("a block is damaged") {}
};

class BlockDecoder {
 public:
  // Calls `handler(thread, record)` for each record. Throws Damaged if the columns disagree.
  template <typename Handler>
  void decode(const Block& block, Handler handler) {
    // Apart, so that they can stay in registers.
    auto [headers, times, numbers, texts] = block;
    predictions_.clear();
    uint64_t time = 0;
    uint32_t thread = 0;
    uint64_t words[wire::kMaxWords];
    while (!headers.empty()) {
      uint32_t header = 0;
      std::memcpy(&header, take(headers, sizeof header).data(), sizeof header);
      time += take_varint(times);
      uint64_t count = wire::count_of(header);
      std::string_view bytes;
      if (count == wire::kLongForm) {
        count = take_varint(numbers);
        bytes = take(texts, take_varint(numbers));
        if (count > wire::kMaxWords || bytes.size() > wire::kMaxBytes) throw Damaged();
      }
      uint64_t* predicted = predictions_.for_header(header);
      for (size_t i = 0; i < count; ++i) {
        const uint64_t zigzag = take_varint(numbers);
        words[i] = predicted[i % Predictions::kWidth] += zigzag >> 1 ^ -(zigzag & 1);
      }
      const Record record{wire::kind_of(header), wire::id_of(header), time, {words, count}, bytes};
      if (record.kind == wire::Kind::select) {
        thread = record.word(0);
      } else {
        handler(thread, record);
      }
    }
  }

 private:
  [[gnu::always_inline]] static std::string_view take(std::string_view& column, size_t size) {
    if (size > column.size()) throw Damaged();
    column.remove_prefix(size);
    return {column.data() - size, size};
  }

  [[gnu::always_inline]] static uint64_t take_varint(std::string_view& column) {
    if (const auto first = static_cast<uint8_t>(take(column, 1)[0]); first < 0x80) [[likely]] {
      return first;
    } else {
      return first - 0x80 + (take_rest(column) << 7);
    }
  }

  [[gnu::always_inline]] static uint64_t take_rest(std::string_view& column) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(column, 1)[0]);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    throw Damaged();
  }

  Predictions predictions_;
};

}  // namespace stratrace::recording
