// What the agent does for a tracer that attaches or detaches (see wire/errand.h).
#include <cstring>

#include "agent/calls.h"
#include "agent/modules.h"
#include "agent/ring.h"
#include "agent/scripts.h"
#include "agent/session.h"
#include "agent/syscalls.h"
#include "wire/errand.h"

namespace stratrace::agent {
namespace {

using wire::Outcome;
using wire::Slip;

void report(Slip& slip, Outcome outcome) {
  slip.outcome = outcome;
  sys::own(SYS_tgkill, sys::own(SYS_getpid), sys::own(SYS_gettid), slip.signal);
}

Outcome open(Slip& slip) {
  if (tracer_listens()) {
    const bool ours =
        std::memcmp(&slip.rendezvous, &process.settings.rendezvous, sizeof slip.rendezvous) == 0;
    return ours ? Outcome::already_ours : Outcome::other_tracer;
  }
  if (process.arena != nullptr && !process.settings.attached) return Outcome::launched;
  leave_if_due();
  if (slip.must_listen) {
    const sys::Descriptor listener = inject::listen_at(slip.rendezvous);
    slip.listener = listener.get();
    if (listener) report(slip, Outcome::listening);
  }
  inject::Connection tracer(slip.rendezvous);
  if (process.must_leave || !tracer || !open_session(tracer, {})) return Outcome::unreachable;
  const bool running = attach_adapters(slip.adapters, tracer);
  probe_running_modules(tracer);
  return running ? Outcome::done : Outcome::early;
}

void infer_calls(std::span<const wire::OpenCall> calls) {
  if (calls.empty()) return;
  emit(wire::Kind::mark, wire::id(wire::Mark::inferring), {1});
  for (const wire::OpenCall& call : calls)
    adopt_call(call.function, reinterpret_cast<uint64_t*>(call.return_slot));
  emit(wire::Kind::mark, wire::id(wire::Mark::inferring), {0});
}

void join(Slip& slip) {
  const std::span calls(slip.calls, slip.call_count);
  // Only the adapters can fault, and a second run goes on after them.
  if (slip.steps_taken++ == 0) {
    thread = {.quiet = thread.quiet};
    claim_ring();
    infer_calls(calls.first(slip.calls_outside_script));
    join_adapters();
  }
  infer_calls(calls.subspan(slip.calls_outside_script));
  if (!slip.syscall.restarts) return;
  Registers::Arguments arguments{};
  std::memcpy(arguments.words, slip.syscall.arguments, sizeof arguments.words);
  begin_syscall(static_cast<long>(slip.syscall.number), arguments, slip.syscall.stack_pointer);
}

}  // namespace

void on_errand(Slip* slip) {
  Outcome outcome = Outcome::done;
  switch (slip->errand) {
    case wire::Errand::open_session: outcome = open(*slip); break;
    case wire::Errand::join_thread:
      if (tracer_listens()) join(*slip);
      break;
    case wire::Errand::leave:
      // The session may be another tracer's by now.
      if (std::memcmp(&slip->rendezvous, &process.settings.rendezvous, sizeof slip->rendezvous) == 0)
        turn_off();
      tracer_listens();
      leave_if_due();
  }
  report(*slip, outcome);
}

}  // namespace stratrace::agent
