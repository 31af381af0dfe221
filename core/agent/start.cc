// The agent's constructor. The library is linked with `-z initfirst`, so this runs after relocation and
// before every other initialiser, libc's included.
#include <link.h>
#include <linux/rseq.h>

#include <algorithm>
#include <cstring>

#include "agent/modules.h"
#include "agent/ring.h"
#include "inject/injection.h"

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names
extern "C" [[gnu::weak, gnu::visibility("default")]] const ptrdiff_t __rseq_offset;
extern "C" [[gnu::weak, gnu::visibility("default")]] const unsigned __rseq_size;
// NOLINTEND(bugprone-reserved-identifier)

namespace stratrace::agent {
namespace {

const std::atomic<uint32_t> no_pressure{0};
__thread uint64_t unused_restart_pointer;

void find_restartable_sequences() {
  process.has_restartable_sequences = &__rseq_size != nullptr && __rseq_size != 0;
  restart_pointer_offset = process.has_restartable_sequences
                               ? __rseq_offset + static_cast<ptrdiff_t>(offsetof(rseq, rseq_cs))
                               : reinterpret_cast<std::byte*>(&unused_restart_pointer) - thread_pointer();
}

// The kernel lays the arguments out one after another.
std::string_view command_line(int count, char** arguments) {
  if (count == 0) return {};
  const char* end = arguments[count - 1] + std::strlen(arguments[count - 1]);
  return {arguments[0], std::min<size_t>(end - arguments[0], CAPTURE_MAX_SIZE)};
}

bool greet(inject::Connection& tracer, std::string_view command) {
  wire::Settings& settings = process.settings;
  const inject::Answer answer = tracer.ask({.ask = wire::Ask::hello,
                                            .words = {sys::word(&gate_entry), sys::word(&gate_exit),
                                                      sys::word(&gate_hook), sys::word(&gate_syscall)}},
                                           command, {reinterpret_cast<char*>(&settings), sizeof settings});
  if (!answer.ok || answer.payload_size != sizeof settings) return false;

  constexpr int kWritable = PROT_READ | PROT_WRITE;
  sys::Mapping arena(wire::kArenaHeadSize, kWritable, MAP_SHARED, answer.descriptors[0].get());
  sys::Mapping writers(wire::kSlotCount * sizeof(Writer));
  sys::Mapping script_ids(wire::kPageSize, kWritable, MAP_SHARED | MAP_ANONYMOUS);
  sys::Mapping pressure(wire::kPageSize, PROT_READ, MAP_SHARED, answer.descriptors[1].get());
  // With the writers wiped, even a child forked behind the agent's back stays out of its parent's ring.
  if (!arena || !writers || !script_ids ||
      sys::own(SYS_madvise, writers.as(), writers.size(), MADV_WIPEONFORK) < 0) {
    return false;
  }
  sys::own(SYS_madvise, arena.as(), arena.size(), MADV_DONTDUMP);
  process.arena = arena.release<wire::Arena>();
  process.writers = writers.release<Writer>();
  process.script_ids = script_ids.release<std::atomic<uint32_t>>();
  process.kernel_pressure = pressure ? pressure.release<std::atomic<uint32_t>>() : &no_pressure;
  process.foreign_pids = sys::own(SYS_getpid) != settings.pid;
  return true;
}

[[gnu::constructor]] void start(int argument_count, char** arguments, char** environment) {
  inject::Connection tracer(inject::take_injection(environment));
  find_restartable_sequences();
  const std::string_view command = command_line(argument_count, arguments);
  const bool welcome = tracer && greet(tracer, command);
  name_library(_DYNAMIC, process.settings.library_path);
  if (!welcome) return;
  process.on = true;
  claim_ring(0, true);
  if (!process.kernel_follows()) emit_text(wire::Kind::exec, 0, command);
  const Quiet quiet;
  if (!probe_new_modules(tracer)) emit_text(wire::Kind::mark, wire::id(wire::Mark::plain_program), {});
}

}  // namespace
}  // namespace stratrace::agent
