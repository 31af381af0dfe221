// Errands: how the tracer has the agent act in a process that is running already.
//
// The tracer stops a thread, writes a slip on its stack and sends it to the agent's entry point. The agent
// calls for the tracer's attention, at the end and once on the way, by raising a signal that the process
// ignores: a ptracer sees it all the same. If the tracer has died the signal does nothing, and the thread
// goes back to what it was doing by itself.
#pragma once

#include "wire/control.h"

namespace stratrace::wire {

enum class Errand : uint8_t {
  open_session,  // Greets the tracer and prepares every module's patches. All other threads are stopped.
  join_thread,   // Gives the thread a ring, and reports its open frames. After a fault it can be run again.
  leave,         // Takes the hooks out.
};

enum class Outcome : uint8_t {
  unfinished,
  listening,  // `listener` is there for the tracer to copy. The errand goes on.
  done,
  early,  // As done, but an interpreter is not running yet.
  already_ours,
  other_tracer,
  launched,  // The agent came with a launch, and its patches are there for good.
  unreachable,
};

struct LoadedAdapter {
  uint64_t attach;  // Its stratrace_adapter_attach, or 0.
  uint32_t number;
};

// A probed function that the thread is in.
struct OpenCall {
  uint64_t return_slot;
  uint32_t function;
};

inline constexpr size_t kMaxInterpreters = 4;
inline constexpr size_t kMaxOpenCalls = 64;

struct Slip {
  Errand errand;
  Outcome outcome;
  int signal;

  // open_session
  Rendezvous rendezvous;
  bool must_listen;  // The tracer's socket is in another network namespace.
  int listener;
  LoadedAdapter adapters[kMaxInterpreters];

  // join_thread
  uint32_t steps_taken;
  struct {
    bool restarts;  // The thread is in a system call, which will start again without passing a gate.
    uint64_t number;
    uint64_t arguments[6];
    uint64_t stack_pointer;
  } syscall;
  uint32_t call_count;
  uint32_t calls_outside_script;
  OpenCall calls[kMaxOpenCalls];  // Outermost first.
};

}  // namespace stratrace::wire
