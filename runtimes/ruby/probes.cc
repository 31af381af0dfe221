// stratrace/probes: call probes with the names and arguments of Ruby's own, and of those that came before
// them.
//
// The first are repeated under a second provider, because bpftrace 0.17 cannot attach to a process that has
// probes of one name in two files.
#include <pthread.h>

#include "common/call_probes.h"
#include "common/watcher.h"
#include "ruby/ruby_api.h"

#define RUBY_PROBE(provider, probe, callee)                                                          \
  STRATRACE_CALL_PROBE(provider, probe, "SSSl", "8@%0 8@%1 8@%2 -8@%3", "r"((callee).owner.c_str()), \
                       "r"((callee).name.c_str()), "r"((callee).file.c_str()), "r"((callee).line))
#define RUBY_PROBES(suffix, callee)                           \
  if ((callee).file.empty()) {                                \
    RUBY_PROBE("ruby", "cmethod__" suffix, callee);           \
    RUBY_PROBE("stratrace_ruby", "cmethod__" suffix, callee); \
  } else {                                                    \
    RUBY_PROBE("ruby", "method__" suffix, callee);            \
    RUBY_PROBE("stratrace_ruby", "method__" suffix, callee);  \
  }                                                           \
  RUBY_PROBE("ruby", "function__" suffix, callee)
#define RUBY_LISTENS(kind) (STRATRACE_LISTENS("ruby", kind) | STRATRACE_LISTENS("stratrace_ruby", kind))

namespace stratrace::call_probes {
namespace {

constexpr uint32_t kWantsCMethods = 2;

void follow(void* /*unused*/) {
  if (!follow_listeners()) return;
  api.ruby = {.c_methods = (listeners() & kWantsCMethods) != 0, .under_yjit = true};
  attach_adapter(&api);
  start_adapter(&api, nullptr);
}

}  // namespace

bool has_probes(const Callee& /*callee*/) { return true; }
// NOLINTBEGIN(bugprone-branch-clone): the branches differ in their assembly.
void fire_entry(const Callee& callee) { RUBY_PROBES("entry", callee); }
void fire_return(const Callee& callee) { RUBY_PROBES("return", callee); }
// NOLINTEND(bugprone-branch-clone)

uint32_t listeners() {
  return RUBY_LISTENS("method") |
         (RUBY_LISTENS("cmethod") | STRATRACE_LISTENS("ruby", "function")) * kWantsCMethods;
}

void ask_interpreter() { ruby::postpone(follow); }

extern "C" [[gnu::visibility("default")]] void Init_probes() {
  follow(nullptr);
  if (const int error = start_watcher())
    rb_syserr_fail(error, "cannot start the thread that watches for tracers");
  pthread_atfork(nullptr, nullptr, [] { start_watcher(); });
  rb_set_end_proc([](VALUE) { stop_watcher(); }, Qnil);
}

}  // namespace stratrace::call_probes
