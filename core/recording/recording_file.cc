#include "recording/recording_file.h"

#include <algorithm>

namespace stratrace::recording {
namespace {

// As with PNG, the first and last bytes give away a transfer in text mode.
constexpr std::string_view kSignature = "\x89Stratrace\r\n";
constexpr size_t kFileHeaderSize = kSignature.size() + sizeof kFormatVersion;
constexpr uint64_t kRoomForNotes = 2048;

using BlockSize = uint32_t;

}  // namespace

RecordingWriter::RecordingWriter(File file, std::optional<uint64_t> max_size)
    : file_(std::move(file)),
      max_size_(max_size.value_or(~uint64_t{0})),
      room_(max_size_ - kFileHeaderSize - sizeof(BlockSize)) {
  file_.write(std::string(kSignature).append(bytes_of(kFormatVersion)));
}

size_t RecordingWriter::column_size() const { return std::min<uint64_t>(max_size_ / 16, 128 << 10); }

void RecordingWriter::take_packed(std::string_view frames) {
  const size_t size = sizeof(BlockSize) + frames.size();
  if (!limit_reached_ && size + kRoomForNotes > room_) {
    limit_reached_ = true;
    throw SizeLimitReached();
  }
  if (size > room_) return;
  room_ -= size;
  file_.write(buffer_.assign(bytes_of(static_cast<BlockSize>(frames.size()))).append(frames));
}

void RecordingWriter::close() { file_.write(bytes_of(BlockSize{0})); }

RecordingReader::RecordingReader(File file) : file_(std::move(file)) {
  char header[kFileHeaderSize];
  const std::string_view start(header, file_.read(header));
  if (start.size() < sizeof header || !start.starts_with(kSignature)) {
    throw Error(fmt::format("{} is {}not a recording; make one with `stratrace record -o FILE COMMAND`",
                            file_.name(), start.empty() ? "empty, " : ""));
  }
  uint32_t version = 0;
  std::memcpy(&version, header + kSignature.size(), sizeof version);
  if (version != kFormatVersion) {
    throw Error(
        fmt::format("{} is in recording format {}, and this Stratrace reads format {}; use a newer Stratrace",
                    file_.name(), version, kFormatVersion));
  }
}

std::optional<std::string> RecordingReader::read_into(BlockSink& sink) {
  Unpacker unpacker;
  std::string compressed;
  uint64_t offset = kFileHeaderSize;
  try {
    for (BlockSize size = 0; file_.read({reinterpret_cast<char*>(&size), sizeof size}) == sizeof size;) {
      // Zeros where a block should be, as a crash can leave them, are not the end marker.
      if (char more = 0; size == 0 && file_.read({&more, 1}) == 0) return std::nullopt;
      if (size > kMaxPackedSize) throw Damaged();
      compressed.resize(size);
      if (file_.read(compressed) != size) break;
      sink.take(unpacker.unpack(compressed));
      offset += sizeof size + size;
    }
  } catch (const Damaged&) {
    return fmt::format("{} is damaged at byte {}; everything before that was read", file_.name(), offset);
  }
  return fmt::format("{} was cut short; it was read up to its last whole block, which ends at byte {}",
                     file_.name(), offset);
}

}  // namespace stratrace::recording
