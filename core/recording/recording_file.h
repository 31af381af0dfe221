// The recording file: a signature and a version, then blocks, then an end marker.
//
// Each block is its compressed size, as 4 bytes, and its frames (see packing.h). The end
// marker is a size of 0. A file without one was cut short, and is good up to its last whole block.
// docs/recordings.md describes the format in full.
#pragma once

#include <optional>
#include <string>

#include "recording/packing.h"
#include "support/file.h"

namespace stratrace::recording {

inline constexpr uint32_t kFormatVersion = 1;

struct SizeLimitReached : std::exception {};

class RecordingWriter : public BlockSink {
 public:
  static constexpr uint64_t kSmallestLimit = 16 << 10;

  RecordingWriter(File file, std::optional<uint64_t> max_size);

  // Throws SizeLimitReached, once, rather than write a block that leaves no room for the closing notes.
  // Blocks after that are written if they fit.
  void take(const Block& block) override { take_packed(packer_.pack(block)); }
  void take_packed(std::string_view frames);
  void close();

  // The column size that keeps blocks small beside the limit.
  [[nodiscard]] size_t column_size() const;

 private:
  File file_;
  uint64_t max_size_;
  uint64_t room_;
  bool limit_reached_ = false;
  Packer packer_;
  std::string buffer_;
};

class RecordingReader {
 public:
  // Throws Error if the file is not a recording that this version can read.
  explicit RecordingReader(File file);

  // Feeds every sound block to `sink`. Returns a message if the recording does not end as it should.
  std::optional<std::string> read_into(BlockSink& sink);

 private:
  File file_;
};

}  // namespace stratrace::recording
