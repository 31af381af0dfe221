// What a D script has the agent capture as a probe fires.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stratrace::wire {

// A number that is known when a probe fires.
struct Operand {
  enum class Base : uint8_t {
    zero,
    argument,        // At a return, 1 is the value.
    entry_argument,  // At a return: what the call was given.
    copied,          // The word that lies `at` bytes into an earlier copy.
    stack,           // The address of the return slot.
  };

  Base base = Base::zero;
  uint8_t index = 0;
  uint16_t at = 0;
  int64_t plus = 0;

  bool operator==(const Operand&) const = default;
};

inline constexpr size_t kMaxCopySize = 4096;

struct CopyRule {
  Operand address;
  Operand size;  // No more than kMaxCopySize is taken, or than can be read.
  bool is_string = false;

  bool operator==(const CopyRule&) const = default;
};

inline constexpr size_t kMaxCopies = 12;
inline constexpr size_t kMaxCopyLists = 24;  // As many as a Hook's argument has bits.

// For one end of the calls to some native functions.
struct CopyList {
  bool at_return = false;
  uint8_t count = 0;
  CopyRule rules[kMaxCopies];

  bool operator==(const CopyList&) const = default;
};

// What is reported of a thread along with its events.
struct ContextWanted {
  bool cpu = false;
  bool cpu_time = false;
  bool identity = false;
  bool script_line = false;  // At each script function's entry and end.
};

}  // namespace stratrace::wire
