#include "recording/packing.h"

#include <zstd.h>

namespace stratrace::recording {

const size_t kMaxPackedSize = kColumnCount * ZSTD_COMPRESSBOUND(kMaxColumnSize);

Packer::Packer() : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
}

std::string_view Packer::pack(const Block& block) {
  size_t size = 0;
  for (const std::string_view column : block) {
    buffer_.resize(std::max(buffer_.size(), size + ZSTD_compressBound(column.size())));
    const size_t result =
        ZSTD_compress2(context_.get(), &buffer_[size], buffer_.size() - size, column.data(), column.size());
    if (ZSTD_isError(result) != 0) throw Error(fmt::format("cannot compress: {}", ZSTD_getErrorName(result)));
    size += result;
  }
  return {buffer_.data(), size};
}

Unpacker::Unpacker()
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), columns_(new char[kColumnCount * kMaxColumnSize]) {}

Block Unpacker::unpack(std::string_view frames) {
  Block block;
  for (size_t column = 0; column < kColumnCount; ++column) {
    char* const to = &columns_[column * kMaxColumnSize];
    const size_t frame = ZSTD_findFrameCompressedSize(frames.data(), frames.size());
    if (ZSTD_isError(frame) != 0) throw Damaged();
    const size_t length = ZSTD_decompressDCtx(context_.get(), to, kMaxColumnSize, frames.data(), frame);
    if (ZSTD_isError(length) != 0) throw Damaged();
    block[column] = {to, length};
    frames.remove_prefix(frame);
  }
  return block;
}

}  // namespace stratrace::recording
