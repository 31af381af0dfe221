// The stitched stream, which every view reads. In it each entry has exactly one end, frames nest within their
// lane, and time never goes back.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wire/record.h"

namespace stratrace::recording {
struct Record;
}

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
  std::string module;                 // Native.
  std::string signature;              // Native; see wire/signature.h.
  std::string aliases;                // Native: other public names for the same code, separated by spaces.
  std::vector<std::string> synonyms;  // Native: the other names by which a D script asked for it.
  bool has_stub = false;              // Native.
  uint32_t number = 0;                // System call.
  uint32_t id = 0;                    // Native or kernel: what its records call it.
  bool is_span = false;               // Script: a region that the program named, and no function.
  bool is_usdt = false;               // Native: a probe, named `provider:probe`.
  std::string site;                   // USDT: the function that holds it, if that is known.

  [[nodiscard]] bool is_script() const { return layer < Layer::native; }
};

enum class EventType : uint8_t {
  entry,
  end,
  // Control passed through `function`, which is not entered by a call. A USDT probe has `arguments` and
  // `captures`, as wire/usdt.h says.
  point,
  // `text` is the new image's arguments, separated by NULs, and `arguments` may hold its entry point. If it
  // is `inferred`, the program was running already when the trace began.
  exec,
  // `mark` says what, and `arguments` are its words. A wait comes as it ends, with its `duration`. In a live
  // trace, one that goes on for long also comes early, with an `end` of open.
  kernel_mark,
  lost,
  // The lane's image holds no interpreter, or its interpreter has finished starting.
  plain_program,
  script_start,
};

struct Plan {
  uint64_t wall_clock_at_start;
  bool has_waits;
  std::vector<std::string> settings;
};

// Where a system call was made from, as far as that was captured.
struct Origin {
  std::string file;
  uint32_t line = 0;
  std::vector<uint64_t> registers;        // See machine::kUnwindingRegisters.
  std::map<uint64_t, std::string> stack;  // By address.
  std::optional<uint64_t> image;          // Names its modules, once the agent has started.
  uint64_t program = 0;                   // The lane of the exec that began the program.
};

struct Module {
  uint64_t image;
  uint64_t load_bias;
  uint64_t start;
  uint64_t end;
  wire::ModuleRole role;
  std::string path;
  std::string details;  // Its file's identity, or its wire::Landmarks.
};

// The GIL or GVL is built on a mutex that lies in this range.
struct InterpreterLock {
  Layer layer = Layer::native;
  uint64_t start = 0;
  uint64_t end = 0;
  bool serves_sleepers = false;  // Threads that are waiting for something else use that mutex too.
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
  // How long the lane has been running. It stands still while a fiber or context is switched out.
  uint64_t clock = 0;

  bool inferred = false;                // Entry: the frame was open already.
  std::span<const uint64_t> arguments;  // Entry. A script function's may be its C stack pointer.
  uint64_t stack_address = 0;           // Of a native frame's return slot.
  const Origin* origin = nullptr;       // A system call's entry.
  std::string_view captures;            // A system call's entry or end.
  std::string_view text;                // Also a script entry's task, if it is a step of one.

  End end = End::returned;
  uint64_t duration = 0;
  uint64_t off_cpu = 0;  // How much of the duration was spent in waits.
  std::optional<uint64_t> value;

  uint64_t count = 0;  // Lost.
  wire::Mark mark{};
  const std::vector<const Function*>* kernel_stack =
      nullptr;  // Of a wait, innermost first; null for other marks.

  // A kernel function whose exit was not seen ended at some unknown time.
  [[nodiscard]] bool has_duration() const { return end != End::open || function->layer != Layer::kernel; }
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void begin(const Plan& /*plan*/) {}
  virtual void module(const Module& /*module*/) {}
  // Some time after the last process that ran it has gone.
  virtual void image_ended(uint64_t /*image*/) {}
  virtual void kernel_function(const Function& /*function*/) {}
  virtual void forked(uint32_t /*parent_pid*/, uint32_t /*child_pid*/) {}
  virtual void interpreter_lock(uint32_t /*pid*/, const InterpreterLock& /*lock*/) {}
  virtual void event(const Event& event) = 0;
  // A thread's start, and each of its records that neither opens nor ends a frame, ahead of any event that it
  // makes. Only the time, the thread and the lane of `place` are set.
  virtual void record(const Event& /*place*/, const recording::Record& /*record*/) {}
  // Everything before `time` has been handed over.
  virtual void tick(uint64_t /*time*/) {}
  virtual void finish() {}
};

}  // namespace stratrace::stitch
