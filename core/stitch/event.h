// The stitched stream, which every view reads. In it each entry has exactly one end, frames nest within their
// lane, and time never goes back.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "wire/record.h"

namespace stratrace::stitch {

using wire::End;
using wire::Layer;

// The strings are raw bytes from the target. A Function lasts as long as the stitcher.
struct Function {
  uint32_t index = 0;  // Counts from 0, for views that keep something for each function.
  Layer layer = Layer::native;
  std::string name;
  std::string file;  // Script: where it is defined.
  uint32_t line = 0;
  std::string module;     // Native.
  std::string signature;  // Native; see wire/signature.h.
  std::string aliases;    // Native: other public names for the same code, separated by spaces.
  bool has_stub = false;  // Native.
  uint32_t number = 0;    // System call.

  [[nodiscard]] bool is_script() const { return layer < Layer::native; }
};

enum class EventType : uint8_t {
  entry,
  end,
  point,  // Control passed through `function`, which is not entered by a call.
  exec,   // `text` is the new image's arguments, separated by NULs.
  lost,
  // The lane's image holds no interpreter, or its interpreter has finished starting.
  plain_program,
  script_start,
};

// Its spans and views are good only during the call that hands it over.
struct Event {
  EventType type;
  uint64_t time;
  uint32_t pid;
  uint32_t tid;
  uint64_t lane;
  uint32_t depth;  // How many frames are open beneath it.
  const Function* function = nullptr;

  bool inferred = false;                // Entry: the frame was open already.
  std::span<const uint64_t> arguments;  // Entry.
  std::string_view captures;            // A system call's entry or end.
  std::string_view text;                // Also a script entry's task, if it is a step of one.

  End end = End::returned;
  uint64_t duration = 0;
  std::optional<uint64_t> value;

  uint64_t count = 0;  // Lost.
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void begin(uint64_t /*wall_clock_at_start*/) {}
  virtual void event(const Event& event) = 0;
  // Everything before `time` has been handed over.
  virtual void tick(uint64_t /*time*/) {}
  virtual void finish() {}
};

}  // namespace stratrace::stitch
