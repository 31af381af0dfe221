// A block as a recording holds it: one checksummed zstd frame for each column.
#pragma once

#include <memory>
#include <string>

#include "recording/block.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace stratrace::recording {

extern const size_t kMaxPackedSize;

// What each returns is good until its next call.

class Packer {
 public:
  Packer();
  std::string_view pack(const Block& block);

 private:
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
  std::string buffer_;
};

class Unpacker {
 public:
  Unpacker();
  // Throws Damaged.
  Block unpack(std::string_view frames);

 private:
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  std::unique_ptr<char[]> columns_;
};

}  // namespace stratrace::recording
