#include "recording/block.h"

#include <algorithm>

namespace stratrace::recording {
namespace {

constexpr size_t kMaxVarint = 10;

}  // namespace

BlockEncoder::BlockEncoder(BlockSink& sink, size_t column_size) : sink_(sink) {
  // The times are not checked against a limit, since the headers bound them.
  column_size = std::min(column_size, kMaxColumnSize / 4);
  for (size_t column = 0; column < kColumnCount; ++column) {
    columns_[column].reset(new char[column_size * kMaxVarint / sizeof(uint32_t) + 2 * wire::kMaxRecordSize]);
    limits_[column] = columns_[column].get() + column_size;
  }
  restart();
}

void BlockEncoder::put_select() {
  const uint64_t word = thread_;
  put(wire::header(wire::Kind::select, 0, 1), time_, &word);
}

void BlockEncoder::put(wire::Kind kind, uint32_t id, uint64_t time, std::span<const uint64_t> words,
                       std::string_view bytes) {
  if (bytes.empty()) return put(wire::header(kind, id, words.size()), time, words.data());
  bytes = bytes.substr(0, wire::kMaxBytes);
  ends_[kWords] = put_varint(put_varint(ends_[kWords], words.size()), bytes.size());
  ends_[kBytes] = std::copy(bytes.begin(), bytes.end(), ends_[kBytes]);
  encode(wire::header(kind, id, wire::kLongForm), time, words.data(), words.size());
  if (ends_[kHeaders] >= limits_[kHeaders] || ends_[kWords] >= limits_[kWords] ||
      ends_[kBytes] >= limits_[kBytes]) {
    flush();
  }
}

void BlockEncoder::flush() {
  Block block;
  for (size_t column = 0; column < kColumnCount; ++column)
    block[column] = {columns_[column].get(), ends_[column]};
  // Each block opens with a `select`.
  if (block[kHeaders].size() == sizeof(uint32_t)) return;
  try {
    sink_.take(block);
  } catch (...) {
    restart();
    throw;
  }
  restart();
}

void BlockEncoder::restart() {
  for (size_t column = 0; column < kColumnCount; ++column) ends_[column] = columns_[column].get();
  time_ = 0;
  predictions_.clear();
  put_select();
}

}  // namespace stratrace::recording
