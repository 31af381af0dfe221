// What every adapter shares.
#pragma once

#include "wire/adapter.h"
#include "wire/short_text.h"

// Defines the two symbols that an adapter exports. `abi` is a string constant; `start` takes the first
// argument of the interpreter's start function.
#define STRATRACE_ADAPTER(abi, start)                                                           \
  extern "C" [[gnu::visibility("default")]] constexpr auto stratrace_adapter_abi =              \
      (stratrace::ShortText<96>() << STRATRACE_ADAPTER_INTERFACE << (abi).view()).characters(); \
  extern "C" [[gnu::visibility("default")]] void stratrace_adapter_start(                       \
      const stratrace::wire::AgentApi* api, void* first_argument) {                             \
    stratrace::agent = *api;                                                                    \
    (start)(first_argument);                                                                    \
  }

namespace stratrace {

using wire::End;
using wire::FunctionId;
using wire::kInnermost;
using wire::kNotTraced;

inline wire::AgentApi agent;

// Runs `work` as the tracer's own: whatever it calls stays out of the trace. It costs two system calls.
template <typename Work>
void quietly(Work work) {
  agent.quietly([](void* argument) { (*static_cast<Work*>(argument))(); }, &work);
}

using Name = ShortText<1024>;

inline void enter(FunctionId function) {
  if (function != kNotTraced) agent.enter(function);
}

inline void leave(End end, FunctionId function) {
  if (function != kNotTraced) agent.leave(end, function);
}

// Says which memory holds the GIL or GVL, so that waits for it can be told from others.
inline void report_interpreter_lock(wire::Layer layer, const void* start, size_t size, bool serves_sleepers) {
  const auto address = reinterpret_cast<uint64_t>(start);
  const uint64_t words[] = {wire::id(layer), address, address + size, serves_sleepers};
  agent.mark(wire::Mark::interpreter_lock, {reinterpret_cast<const char*>(words), sizeof words});
}

inline constexpr std::string_view kGarbageCollection = "garbage collection";

inline FunctionId define_loading(wire::Layer layer, std::string_view verb, std::string_view module) {
  Name name;
  name << verb << ' ' << module;
  return agent.define(layer, name.view(), module, 0);
}

}  // namespace stratrace
