// Where the stack actions and the symbol functions get their answers.
#pragma once

#include "d/firing.h"

namespace stratrace::d {

class StackSource {
 public:
  virtual ~StackSource() = default;

  // A frame's text for each, innermost first, safe to print. They last until the next call.
  using Frames = std::span<const std::string_view>;
  virtual Frames user_frames(const Firing& firing) = 0;
  virtual Frames kernel_frames(const Firing& firing) = 0;
  // Where the innermost native function will return to, or 0 if that is not known.
  virtual uint64_t caller(const Firing& firing) = 0;

  // Either part is empty if it is not known.
  struct Symbol {
    std::string module;
    std::string name;
  };
  virtual Symbol user_symbol(const Firing& firing, uint64_t address) = 0;
  virtual Symbol kernel_symbol(uint64_t address) = 0;
};

}  // namespace stratrace::d
