#include "agent/spawn.h"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <new>

#include "agent/inline_source.h"
#include "agent/ring.h"
#include "inject/injection.h"

namespace stratrace::agent {
namespace {

using wire::Kind;

// A clone-like call in progress. A vfork child runs on its parent's thread-local memory and may spawn in
// turn, so these form a stack.
struct Spawn {
  long number;
  long parent_tid;
  uint64_t flags;
  uint64_t fork_token;
  uint64_t signal_mask;
  Writer* writer;
  Thread thread;

  [[nodiscard]] bool makes_process() const { return (flags & CLONE_THREAD) == 0; }
  [[nodiscard]] bool shares_memory() const { return (flags & CLONE_VM) != 0; }
  [[nodiscard]] bool borrows_thread() const { return shares_memory() && (flags & CLONE_VFORK) != 0; }
};

__thread Spawn spawns[4];
__thread unsigned spawn_count;

// The environment that an exec is given. After a vfork child's exec it is still mapped in the parent.
alignas(sys::Mapping) __thread std::byte exec_storage_bytes[sizeof(sys::Mapping)];
sys::Mapping& exec_storage() { return *std::launder(reinterpret_cast<sys::Mapping*>(exec_storage_bytes)); }

uint64_t clone_flags(long number, const Registers::Arguments& arguments) {
  uint64_t flags = 0;
  if (number == SYS_vfork) flags = CLONE_VM | CLONE_VFORK;
  if (number == SYS_clone) flags = arguments.words[0];
  if (number == SYS_clone3) read_safely(&flags, arguments.words[0], sizeof flags);
  return flags;
}

bool is_debugged() {
  const sys::Descriptor file(
      sys::own(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC));
  char text[512];
  const std::string_view status(text, std::max(sys::own(SYS_read, file.get(), text, sizeof text), 0L));
  return status.contains("\nTracerPid:\t") && !status.contains("\nTracerPid:\t0");
}

void in_child(const Spawn& spawn) {
  if (spawn.shares_memory() && !spawn.borrows_thread()) return;
  if (spawn.borrows_thread()) {
    thread.borrowed = true;
  } else {
    thread.borrowed = false;
    --spawn_count;
    if (process.has_uprobes) {
      call_tracer().ask({.ask = wire::Ask::inherit, .words = {process.settings.image}});
    }
  }
  if (tracer_listens()) claim_ring(spawn.fork_token);
  report_syscall_return(spawn.number, {}, 0);
  set_signal_mask(spawn.signal_mask);
}

void in_parent(const Spawn& spawn, long result) {
  if (spawn.borrows_thread()) {
    thread_writer = spawn.writer;
    thread = spawn.thread;
    exec_storage() = {};
  }
  if (spawn.fork_token != 0) {
    // A pid means nothing to the tracer in another namespace; there the child makes itself known.
    const bool known = result > 0 && !process.foreign_pids;
    emit(Kind::forked, 0, {known ? static_cast<uint64_t>(result) : 0});
  }
  report_syscall_return(spawn.number, {}, result);
  if (!spawn.shares_memory() || spawn.borrows_thread()) set_signal_mask(spawn.signal_mask);
}

}  // namespace

bool before_spawn(long number, const Registers::Arguments& arguments) {
  if (spawn_count == std::size(spawns)) return false;
  Spawn spawn{number, sys::own(SYS_gettid), clone_flags(number, arguments), 0, 0, nullptr, {}};
  if ((spawn.flags & CLONE_NEWPID) != 0) process.foreign_pids = true;
  if (spawn.makes_process() && !process.kernel_follows()) {
    spawn.fork_token = ++process.arena->serials;
    emit(Kind::fork, 0, {spawn.fork_token});
  }
  // No handler may run until each side has its own ring. A new thread would inherit the mask, and needs no
  // such care: its thread-local memory starts empty.
  if (!spawn.shares_memory() || spawn.borrows_thread()) spawn.signal_mask = set_signal_mask(kAllSignals);
  spawn.writer = thread_writer;
  spawn.thread = thread;
  spawns[spawn_count++] = spawn;
  return true;
}

void after_spawn(long result) {
  if (spawn_count == 0) return;  // A new thread.
  const long tid = sys::own(SYS_gettid);
  if (result == 0) return in_child(Spawn(spawns[spawn_count - 1]));
  for (unsigned index = spawn_count; index-- > 0;) {
    if (spawns[index].parent_tid != tid) continue;
    spawn_count = index;
    return in_parent(Spawn(spawns[index]), result);
  }
}

long exec_with_agent(long number, Registers::Arguments arguments) {
  const bool at = number == SYS_execveat;
  const inject::Program program{at ? static_cast<int>(arguments.words[0]) : AT_FDCWD,
                                reinterpret_cast<const char*>(arguments.words[at ? 1 : 0]),
                                at ? static_cast<int>(arguments.words[4]) : 0};
  const size_t environment = at ? 3 : 2;
  if (!tracer_listens()) return sys::for_program(number, arguments.words);
  if (is_debugged()) {
    emit_text(Kind::unseen, wire::id(wire::Unseen::debugged), {});
  } else {
    const inject::Injection injection(process.settings.rendezvous, program,
                                      reinterpret_cast<const char* const*>(arguments.words[environment]),
                                      exec_storage());
    if (const auto refusal = injection.refusal()) emit_text(Kind::unseen, wire::id(*refusal), program.path);
    if (injection.environment() != nullptr) {
      Registers::Arguments injected = arguments;
      injected.words[environment] = sys::word(injection.environment());
      const long result = sys::for_program(number, injected.words);
      exec_storage() = {};
      // The two added entries must not be what makes it fail.
      if (result != -E2BIG) return result;
      emit_text(Kind::unseen, wire::id(wire::Unseen::tracer_unreachable), program.path);
    }
  }
  return sys::for_program(number, arguments.words);
}

}  // namespace stratrace::agent
