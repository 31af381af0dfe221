#include "agent/session.h"

#include <link.h>
#include <linux/futex.h>
#include <linux/rseq.h>

#include "agent/backlog.h"
#include "agent/modules.h"
#include "agent/scripts.h"

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names
extern "C" [[gnu::weak, gnu::visibility("default")]] const ptrdiff_t __rseq_offset;
extern "C" [[gnu::weak, gnu::visibility("default")]] const unsigned __rseq_size;
// NOLINTEND(bugprone-reserved-identifier)

namespace stratrace::agent {
namespace {

constexpr int kWritable = PROT_READ | PROT_WRITE;
constexpr size_t kWritersSize = wire::kSlotCount * sizeof(Writer);

const std::atomic<uint32_t> no_pressure{0};
__thread uint64_t unused_restart_pointer;

// Visits the address and size of all that the session shares with the tracer.
template <typename Visit>
void for_each_shared(Visit visit) {
  visit(process.arena, wire::kArenaHeadSize);
  visit(process.script_ids, wire::kPageSize);
  if (process.kernel_pressure != &no_pressure) visit(process.kernel_pressure, wire::kPageSize);
  for (uint32_t index = 0; index < process.writers_used; ++index) {
    const Writer& writer = process.writers[index];
    if (writer.ring != nullptr) visit(writer.ring, wire::ring_size(index) + wire::kSpillSize);
  }
}

// Every thread is stopped, and outside the agent. Each still points at its Writer, so those stay mapped.
void forget_last_session() {
  for_each_shared([](const void* address, size_t size) { sys::own(SYS_munmap, address, size); });
  for (uint32_t index = 0; index < process.writers_used; ++index) {
    if (const Backlog* backlog = process.writers[index].backlog)
      sys::own(SYS_munmap, backlog, sizeof *backlog);
  }
  sys::own(SYS_madvise, process.writers, kWritersSize, MADV_DONTNEED);
  process.writers_used = 0;
  process.has_uprobes = false;
  forget_script_functions();
}

// With the writers wiped, even a child forked behind the agent's back stays out of its parent's ring.
bool make_writers() {
  sys::Mapping writers(kWritersSize);
  if (!writers || sys::own(SYS_madvise, writers.as(), writers.size(), MADV_WIPEONFORK) < 0) return false;
  process.writers = writers.release<Writer>();
  return true;
}

bool greet(inject::Connection& tracer, std::string_view command) {
  wire::Settings& settings = process.settings;
  const inject::Answer answer = tracer.ask({.ask = wire::Ask::hello,
                                            .words = {sys::word(&gate_entry), sys::word(&gate_exit),
                                                      sys::word(&gate_hook), sys::word(&gate_syscall)}},
                                           command, {reinterpret_cast<char*>(&settings), sizeof settings});
  if (!answer.ok || answer.payload_size != sizeof settings) return false;

  sys::Mapping arena(wire::kArenaHeadSize, kWritable, MAP_SHARED, answer.descriptors[0].get());
  sys::Mapping script_ids(wire::kPageSize, kWritable, MAP_SHARED | MAP_ANONYMOUS);
  sys::Mapping pressure(wire::kPageSize, PROT_READ, MAP_SHARED, answer.descriptors[1].get());
  if (!arena || !script_ids || (process.writers == nullptr && !make_writers())) return false;
  if (process.arena != nullptr) forget_last_session();
  sys::own(SYS_madvise, arena.as(), arena.size(), MADV_DONTDUMP);
  process.arena = arena.release<wire::Arena>();
  process.script_ids = script_ids.release<std::atomic<uint32_t>>();
  process.kernel_pressure = pressure ? pressure.release<std::atomic<uint32_t>>() : &no_pressure;
  process.greeted_pid = sys::own(SYS_getpid);
  process.foreign_pids = process.greeted_pid != settings.pid;
  return true;
}

}  // namespace

constinit Process process{};

void find_restartable_sequences() {
  process.has_restartable_sequences = &__rseq_size != nullptr && __rseq_size != 0;
  restart_pointer_offset = process.has_restartable_sequences
                               ? __rseq_offset + static_cast<ptrdiff_t>(offsetof(rseq, rseq_cs))
                               : reinterpret_cast<std::byte*>(&unused_restart_pointer) - thread_pointer();
}

bool open_session(inject::Connection& tracer, std::string_view command) {
  const bool welcome = greet(tracer, command);
  name_library(_DYNAMIC, process.settings.library_path);
  if (!welcome) return false;
  process.must_leave = process.settings.attached;
  ++process.session;
  process.on = true;
  return true;
}

bool tracer_listens() {
  if (process.on && (process.arena->tracer.load(std::memory_order_relaxed) & FUTEX_TID_MASK) == 0) turn_off();
  return process.on;
}

void turn_off() {
  if (process.on.exchange(false)) {
    ++process.session;
    for (uint32_t index = 0; index < process.writers_used; ++index) process.writers[index].epoch = 0;
  }
  leave_if_due();
}

void leave_if_due() {
  if (process.on || !process.must_leave) return;
  const SignalsHeld held;
  if (!remove_patches()) return;
  // Other threads may be in the middle of a write, so the addresses stay valid.
  for_each_shared([](const void* address, size_t size) {
    sys::own(SYS_mmap, address, size, kWritable, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1,
             0);
  });
}

inject::Connection call_tracer() {
  return inject::Connection(process.settings.rendezvous, process.settings.drop_when_full);
}

}  // namespace stratrace::agent
