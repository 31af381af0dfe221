// A stack's script frames, placed among its native ones.
#pragma once

#include <algorithm>

#include "unwind/unwinder.h"

namespace stratrace::unwind {

struct ScriptFrame {
  explicit ScriptFrame(const stitch::Event& entry)
      : function(entry.function),
        stack_pointer(entry.arguments.empty() ? ~uint64_t{0} : entry.arguments[0]) {}

  const stitch::Function* function;
  uint64_t stack_pointer;
};

inline constexpr std::string_view kUnfinished = "(the native stack could not be followed further)";

// Calls `on_native` or `on_script` for each frame, innermost first, and `on_native` with kUnfinished where
// the native frames give out. A script frame goes just inside the innermost run loop that was already there
// when it was entered. `scripts` has the outermost first.
template <typename OnNative, typename OnScript>
void interleave(const NativeStack& native, std::span<const ScriptFrame> scripts, OnNative on_native,
                OnScript on_script) {
  auto script = scripts.rbegin();
  const auto take_scripts_below = [&](uint64_t top) {
    for (; script != scripts.rend() && script->stack_pointer <= top; ++script) on_script(*script->function);
  };
  auto loops_left =
      std::ranges::count_if(native.frames, [](const auto& it) { return it.place->runs_scripts; });
  uint64_t bottom = 0;
  for (const auto& [place, address, top] : native.frames) {
    if (place->runs_scripts) take_scripts_below(place->runs_below ? bottom : top);
    // Frames that were open before an attach have no stack pointer.
    if (place->runs_scripts && --loops_left == 0 && native.whole) take_scripts_below(~uint64_t{0});
    bottom = top;
    if (!place->own) on_native(place->text);
  }
  if (!native.whole) on_native(kUnfinished);
  take_scripts_below(~uint64_t{0});
}

}  // namespace stratrace::unwind
