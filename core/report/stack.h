// What the report's sections are told of a system call: its arguments, its end, and the frames beneath it.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "stitch/event.h"

namespace stratrace::report {

struct Frame {
  const stitch::Function* function;
  uint64_t start;      // By the lane's clock.
  uint64_t functions;  // A bit for this frame's function and for each beneath it, by a hash.
  uint64_t second_argument;
  bool inferred;
  bool outermost;  // Its function is nowhere beneath it.
};
using Stack = std::span<const Frame>;

struct SystemCall {
  std::array<uint64_t, 6> arguments{};
  std::string captures;
};

// The innermost functions that are written in the script's language, which C methods and spans such as
// `require` are not. If the innermost script frame is all there is, that stands in. The rest are null.
using ScriptChain = std::array<const stitch::Function*, 4>;
inline ScriptChain script_chain(Stack stack) {
  ScriptChain chain{};
  size_t count = 0;
  for (auto frame = stack.rbegin(); frame != stack.rend() && count < chain.size(); ++frame) {
    const stitch::Function& function = *frame->function;
    if (!function.is_script()) continue;
    if (function.line != 0 && !function.file.starts_with("<internal:")) {
      chain[count++] = &function;
    } else if (chain[0] == nullptr) {
      chain[0] = &function;
    }
  }
  return chain;
}

}  // namespace stratrace::report
