// The interface between the agent and an interpreter's adapter.
//
// An adapter is a shared library that exports two symbols:
//
//   stratrace_adapter_abi     a string naming the interpreter builds it fits; the tracer reads it from the
//                             file, so a mismatched adapter is never loaded
//   stratrace_adapter_start   called on entry to the interpreter's start function, with its first argument
#pragma once

#include <cstdint>
#include <string_view>

#include "wire/record.h"

// Leads every adapter's ABI string. It changes whenever AgentApi does.
#define STRATRACE_ADAPTER_INTERFACE "stratrace-1 "

namespace stratrace::wire {

using FunctionId = uint32_t;
inline constexpr FunctionId kNotTraced = 0;
inline constexpr FunctionId kInnermost = 0;  // For leave(), where the interpreter guarantees the pairing.

struct RubyOptions {
  bool blocks = false;
  bool operators = false;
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

  RubyOptions ruby;
};

using AdapterStart = void (*)(const AgentApi* agent, void* first_argument);

}  // namespace stratrace::wire
