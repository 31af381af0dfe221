// Getting a thread a slot in the arena and its ring, and giving them up.
#include <sys/wait.h>

#include "agent/backlog.h"
#include "agent/captures.h"
#include "agent/ring.h"

namespace stratrace::agent {
namespace {

using wire::SlotState;

constinit Writer no_writer{};

// A shared mapping can be duplicated and grown, which reaches the rest of its file with no descriptor.
std::byte* map_ring(uint32_t slot) {
  const size_t offset = wire::ring_offset(slot);
  const size_t size = wire::ring_size(slot) + wire::kSpillSize;
  const long whole = sys::own(SYS_mremap, process.arena, 0, offset + size, MREMAP_MAYMOVE);
  if (sys::failed(whole)) return nullptr;
  sys::own(SYS_munmap, whole, offset);
  sys::own(SYS_madvise, whole + offset, size, MADV_DONTFORK);
  return reinterpret_cast<std::byte*>(whole + offset);
}

void raise_past(std::atomic<uint32_t>& count, uint32_t index) {
  for (uint32_t used = count; used <= index && !count.compare_exchange_weak(used, index + 1);) {
  }
}

uint32_t claim_slot() {
  wire::Arena& arena = *process.arena;
  for (uint32_t index = 0; index < wire::kSlotCount; ++index) {
    std::atomic<SlotState>& state = arena.slots[index].state;
    SlotState expected = SlotState::free;
    if (state != expected || !state.compare_exchange_strong(expected, SlotState::claimed)) continue;
    raise_past(arena.slots_used, index);
    return index;
  }
  return wire::kSlotCount;
}

uint32_t pid_for_tracer() {
  const auto pid = static_cast<uint32_t>(sys::own(SYS_getpid));
  if (!process.foreign_pids || process.kernel_follows()) return pid;
  if (pid == process.greeted_pid) return process.settings.pid;
  return call_tracer().ask({.ask = wire::Ask::pid}).reply.words[0];
}

}  // namespace

__thread Thread thread;
__thread Writer* thread_writer = &no_writer;
int64_t restart_pointer_offset;

void claim_ring(uint64_t fork_token, bool after_exec) {
  thread_writer = &no_writer;
  const uint32_t pid = pid_for_tracer();
  const uint32_t index = pid == 0 ? wire::kSlotCount : claim_slot();
  Writer* writer = index < wire::kSlotCount ? &process.writers[index] : nullptr;
  if (writer != nullptr) raise_past(process.writers_used, index);
  if (writer != nullptr && writer->ring == nullptr) writer->ring = map_ring(index);
  thread.ringless = writer == nullptr || writer->ring == nullptr;
  if (thread.ringless) {
    if (writer != nullptr) process.arena->slots[index].state = SlotState::free;
    ++process.arena->ringless_threads;
    return;
  }
  wire::Slot& slot = process.arena->slots[index];
  if (writer->backlog != nullptr) sys::own(SYS_munmap, writer->backlog, sizeof(Backlog));
  const long tid = sys::own(SYS_gettid);
  *writer = {0, 0, &slot.head, 0, wire::ring_size(index) - 8, writer->ring, &slot, nullptr, tid};
  slot.muted = thread.quiet;
  slot.pid = pid;
  slot.tid = tid == sys::own(SYS_getpid) ? pid : tid;
  slot.image = process.settings.image;
  slot.fork_token = fork_token;
  slot.after_exec = after_exec;
  slot.claim_time = read_clock();
  if (process.kernel_follows())
    sys::own(SYS_wait4, tid, &slot, WNOHANG, process.settings.kernel_cookie, index);
  slot.serial = ++process.arena->serials;
  slot.state = SlotState::live;
  thread_writer = writer;
  thread.marked_processor = -1;
  report_identity(true);
}

void release_ring() {
  wire::Slot* slot = thread_writer->slot;
  thread.ringless = true;
  thread_writer = &no_writer;
  // The kernel programs read the slot until the thread is gone, and report that themselves.
  if (slot != nullptr && !process.kernel_follows()) slot->state = SlotState::ended;
}

}  // namespace stratrace::agent
