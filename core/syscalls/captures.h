// Reading the captures of a system call's record (see wire/capture.h).
#pragma once

#include <cstring>
#include <optional>
#include <string_view>

#include "wire/capture.h"

namespace stratrace::syscalls {

struct Capture {
  size_t argument;
  bool readable;
  std::string_view bytes;
  std::string_view encoded;  // With its header.
};

// Removes the first capture from `captures`. Nothing if there is none, or if it is cut short.
inline std::optional<Capture> take_capture(std::string_view& captures) {
  capture_header header{};
  if (captures.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, captures.data(), sizeof header);
  if (captures.size() - sizeof header < header.size) return std::nullopt;
  const std::string_view encoded = captures.substr(0, sizeof header + header.size);
  captures.remove_prefix(encoded.size());
  return Capture{header.argument, header.readable != 0, encoded.substr(sizeof header), encoded};
}

inline std::optional<Capture> find_capture(std::string_view captures, size_t argument) {
  while (const std::optional<Capture> capture = take_capture(captures)) {
    if (capture->argument == argument) return capture;
  }
  return std::nullopt;
}

}  // namespace stratrace::syscalls
