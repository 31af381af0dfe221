#include "collect/unseen.h"

#include <fmt/core.h>

#include "support/text.h"

namespace stratrace::collect {
namespace {

const char* pattern_for(wire::Unseen cause) {
  using enum wire::Unseen;
  switch (cause) {
    case static_program:
      return "not seen inside {}: it is linked statically, so it loads no agent; as root, its system calls "
             "are traced";
    case privileged_program:
      return "not seen inside {}: it gains privileges when it starts, so it loads no agent; as root, its "
             "system calls are traced";
    case foreign_program:
      return "not seen inside {}: it is not an x86-64 glibc program; as root, its system calls are traced";
    case unreadable_program: return "not seen inside {}: its file cannot be read; make it readable";
    case tracer_unreachable:
      return "not seen inside {}: the process could not reach the tracer; it needs /proc, the tracer's "
             "network namespace and three free descriptors";
    case debugged:
      return "not seen inside {}: a debugger launched it, whose breakpoints would clash with the probes";
    case nested_tracer: return "not seen inside {}: another Stratrace is tracing it";
    case too_many_functions:
      return "not traced: script functions from {} on, past the limit of 8 million in one program; use "
             "--skip";
    default: return nullptr;
  }
}

const char* cause_of(wire::Loss cause) {
  using enum wire::Loss;
  switch (cause) {
    case kernel_buffer_full:
      return "the kernel's buffer filled, and code that does not go through libc cannot be made to wait; use "
             "`record`, or a faster output";
    case ftrace_buffer_full: return "ftrace's buffer filled; lower --kernel-depth, or use `record`";
    case ring_full:
      return "the tracer fell behind, and the program was not made to wait; use `record`, trace less, or "
             "pass --on-full wait";
    case ring_overrun:
      return "the tracer fell so far behind that open frames were lost too; use `record`, or pass --on-full "
             "wait";
    case no_stub: return "the probed functions are called from more than 65,535 places; narrow --native";
    case script_too_deep: return "the recursion was too deep for the thread's C stack; raise the stack size";
    default: return "the program wrote over the tracer's shared memory, so the count is an estimate";
  }
}

}  // namespace

void note_unseen(Notes& notes, wire::Unseen cause, std::string_view subject) {
  if (const char* pattern = pattern_for(cause)) {
    notes.add(pattern, subject.empty() ? "a program" : printable(subject.substr(0, 200)));
  } else {
    notes.add(printable(subject.substr(0, 400)));
  }
}

void note_loss(Notes& notes, wire::Loss cause, uint64_t count) {
  notes.add(fmt::format("{} events lost: {}", count, cause_of(cause)));
}

void note_arena_counters(Notes& notes, uint32_t ringless_threads, uint32_t sandboxed_processes) {
  if (ringless_threads != 0) {
    notes.add(
        fmt::format("not seen inside {} threads: there was no ring for them; the limit is {} threads at "
                    "once, and each ring needs address space (ulimit -v)",
                    ringless_threads, wire::kSlotCount));
  }
  if (sandboxed_processes != 0) {
    notes.add(
        fmt::format("not seen inside {} processes after they installed a seccomp filter, which could have "
                    "killed them for the agent's calls; as root, their system calls are traced",
                    sandboxed_processes));
  }
}

}  // namespace stratrace::collect
