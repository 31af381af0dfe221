// The interface between the agent and an interpreter's adapter.
//
// An adapter is a shared library that exports three symbols:
//
//   stratrace_adapter_abi     a string naming the interpreter builds it fits; the tracer reads it from the
//                             file, so a mismatched adapter is never loaded
//   stratrace_adapter_start   called on entry to the interpreter's start function, with its first argument
//   stratrace_adapter_attach  called for an interpreter that is running already; see Attachment
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "wire/record.h"

// Leads every adapter's ABI string. It changes whenever AgentApi does.
#define STRATRACE_ADAPTER_INTERFACE "stratrace-2 "

namespace stratrace::wire {

using FunctionId = uint32_t;
inline constexpr FunctionId kNotTraced = 0;
inline constexpr FunctionId kInnermost = 0;  // For leave(), where the interpreter guarantees the pairing.

// The functions of Stratrace's own packages are not the program's calls.
constexpr bool is_own_function(std::string_view name) {
  return name.starts_with("Devel::Stratrace::") || name.starts_with("stratrace.") ||
         name.starts_with("Stratrace.") || name.starts_with("Stratrace::");
}

struct RubyOptions {
  bool blocks = false;
  bool operators = false;
  // After an attach these would leave the process slower for good, so they are left out unless asked for.
  bool c_methods = false;
  bool under_yjit = false;
};

// A line of a script. Its file is `file`, or if that is empty the file of `function`.
struct ScriptLine {
  uint32_t line = 0;  // 0 if the thread is not running the script.
  std::string_view file;
  FunctionId function = kNotTraced;
};

struct AgentApi {
  // These are the hot path: no lock, no system call, and safe in a signal handler.
  void (*enter)(FunctionId function);
  // Ends the lane's innermost frame for `function`, if there is one, along with any that it still holds.
  void (*leave)(End end, FunctionId function);

  // The id for a function, or kNotTraced if the user left it out. `name` is UTF-8. Slow: cache the result.
  FunctionId (*define)(Layer layer, std::string_view name, std::string_view file, uint32_t line);
  void (*lane)(LaneChange change, uint64_t key);
  void (*mark)(Mark mark, std::string_view text);
  void (*lost)(Loss loss, uint64_t count);
  // Adds a closing line about something that this adapter cannot see.
  void (*unseen)(std::string_view message);
  // Runs `work` with signals held and the thread's native calls and system calls unreported.
  void (*quietly)(void (*work)(void*), void* argument);
  // Runs `work` on the stack that ends at `top`.
  void (*on_stack)(void (*work)(void*), void* argument, void* top);
  // Gives the agent a way to ask where the calling thread is. It may ask at any system call, so `locate` must
  // neither allocate nor need the interpreter's lock.
  void (*set_locator)(Layer layer, ScriptLine (*locate)());

  // Says which frames the lane has open: each in turn, innermost first and numbered from 0, and then
  // kNotTraced with their count. Frames that the trace lacks are inferred, and those that have gone are
  // ended.
  void (*open_frame)(uint32_t index, FunctionId function);

  // Goes up by one when tracing starts and when it ends, so it is odd in between. Ids hold for one value. An
  // adapter that finds it even takes its hooks out.
  const std::atomic<uint32_t>* session;
  RubyOptions ruby;
};

using AdapterStart = void (*)(const AgentApi* agent, void* first_argument);

// Sends the calls of one of the interpreter's functions, which has at most one argument, to
// `wrapper(argument, the function's own code)`.
struct Diversion {
  uint64_t function;
  uint64_t wrapper;
};

// Attaching happens with every thread stopped at an arbitrary instruction, so neither
// stratrace_adapter_attach nor `join_thread` may allocate or take a lock. They do what a signal handler
// could, and leave the rest to the interpreter's next safe point. A fault in them is caught, provided that
// they do not call `quietly`.
struct Attachment {
  bool running;  // False if the interpreter has yet to finish starting.
  AdapterStart start;
  std::span<const Diversion> diversions;
  // Runs on each thread of the process, the interpreter's or not, and reports its open frames.
  void (*join_thread)();
};

using AdapterAttach = Attachment (*)(const AgentApi* agent);

}  // namespace stratrace::wire
