// A native function's signature, as a recording stores it: one letter for the result, then one for each
// argument. An empty signature means that the prototype is unknown.
#pragma once

#include <cstddef>
#include <string_view>

namespace stratrace::wire {

enum class ValueType : char {
  none = 'v',
  uint8 = 'b',
  uint16 = 'h',
  int32 = 'i',
  uint32 = 'u',
  int64 = 'l',
  uint64 = 'z',
  pointer = 'p',
  word = 'w',    // An address or a number.
  string = 's',  // An address, and a capture of what is there.
  hidden = '?',  // Not passed in a general register, and so not captured.
  more = '.',    // The rest are not captured.
};

inline constexpr size_t kArgumentRegisters = 6;

// How many argument registers a probe captures: all of them if the prototype is unknown.
constexpr size_t captured_arguments(std::string_view signature) {
  if (signature.empty()) return kArgumentRegisters;
  size_t count = 0;
  for (const char letter : signature.substr(1)) {
    const auto type = static_cast<ValueType>(letter);
    if (type != ValueType::hidden && type != ValueType::more && count < kArgumentRegisters) ++count;
  }
  return count;
}

}  // namespace stratrace::wire
