// The agent's constructor. The library is linked with `-z initfirst`, so this runs after relocation and
// before every other initialiser, libc's included.
#include <algorithm>
#include <cstring>

#include "agent/modules.h"
#include "agent/ring.h"
#include "agent/session.h"
#include "inject/injection.h"

namespace stratrace::agent {
namespace {

// The kernel lays the arguments out one after another.
std::string_view command_line(int count, char** arguments) {
  if (count == 0) return {};
  const char* end = arguments[count - 1] + std::strlen(arguments[count - 1]);
  return {arguments[0], std::min<size_t>(end - arguments[0], CAPTURE_MAX_SIZE)};
}

[[gnu::constructor]] void start(int argument_count, char** arguments, char** environment) {
  inject::Connection tracer(inject::take_injection(environment));
  find_restartable_sequences();
  if (!tracer) return;  // It was loaded into a running process, and an errand will follow.
  const std::string_view command = command_line(argument_count, arguments);
  if (!open_session(tracer, command)) return;
  claim_ring(0, true);
  if (!process.kernel_follows()) emit_text(wire::Kind::exec, 0, command);
  const Quiet quiet;
  if (!probe_new_modules(tracer)) emit_text(wire::Kind::mark, wire::id(wire::Mark::plain_program), {});
}

}  // namespace
}  // namespace stratrace::agent
