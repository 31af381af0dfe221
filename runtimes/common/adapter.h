// What every adapter shares.
#pragma once

#include "wire/adapter.h"
#include "wire/short_text.h"

// Defines the symbols that an adapter exports. `abi` is a string constant; `start` takes the first argument
// of the interpreter's start function; `attach` returns a wire::Attachment that lacks its `start`.
#define STRATRACE_ADAPTER(abi, start_function, attach)                                          \
  extern "C" [[gnu::visibility("default")]] constexpr auto stratrace_adapter_abi =              \
      (stratrace::ShortText<96>() << STRATRACE_ADAPTER_INTERFACE << (abi).view()).characters(); \
  static void start_with(const stratrace::wire::AgentApi* api, void* first_argument) {          \
    stratrace::agent = *api;                                                                    \
    (start_function)(first_argument);                                                           \
  }                                                                                             \
  extern "C" [[gnu::visibility("default")]] void stratrace_adapter_start(                       \
      const stratrace::wire::AgentApi* api, void* first_argument) {                             \
    start_with(api, first_argument);                                                            \
  }                                                                                             \
  [[gnu::visibility("default")]] stratrace::wire::Attachment attach_with(                       \
      const stratrace::wire::AgentApi* api) asm("stratrace_adapter_attach");                    \
  stratrace::wire::Attachment attach_with(const stratrace::wire::AgentApi* api) {               \
    stratrace::agent = *api;                                                                    \
    stratrace::attached = true;                                                                 \
    stratrace::wire::Attachment attachment = (attach)();                                        \
    attachment.start = start_with;                                                              \
    return attachment;                                                                          \
  }

namespace stratrace {

using wire::End;
using wire::FunctionId;
using wire::kInnermost;
using wire::kNotTraced;

inline wire::AgentApi agent;
// Tracing began with frames open.
inline bool attached;

// See AgentApi::session.
inline uint32_t session() { return agent.session->load(std::memory_order_relaxed); }
inline bool is_tracing() { return session() % 2 != 0; }

// Every hook asks this first. Where it is false, tracing has begun or ended since the thread's last event.
inline __thread uint32_t thread_session;
inline bool is_in_step() { return thread_session == session(); }

// Reports a lane's open frames, innermost first.
class OpenFrames {
 public:
  OpenFrames() = default;
  OpenFrames(const OpenFrames&) = delete;
  OpenFrames& operator=(const OpenFrames&) = delete;
  ~OpenFrames() { agent.open_frame(count_, kNotTraced); }

  void add(FunctionId function) {
    if (function != kNotTraced) agent.open_frame(count_++, function);
  }

 private:
  uint32_t count_ = 0;
};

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
