// The collector's rounds, and its record of threads and processes.
#include "collect/collector.h"

#include "collect/no_strings.h"
#include "collect/unseen.h"

namespace stratrace::collect {
namespace {

using wire::Kind;
using wire::SlotState;

// A record is timed just before it is published. This is how long that is taken to last at most; one that
// takes longer has its time moved up to the watermark.
constexpr int64_t kPublishingDelay = 200'000;

}  // namespace

Collector::Collector(const Sources& sources, recording::BlockEncoder& out, Notes& notes,
                     std::optional<uint32_t> first_pid, std::function<void(uint32_t)> on_process)
    : sources_(sources),
      out_(out),
      notes_(notes),
      on_process_(std::move(on_process)),
      slots_(wire::kSlotCount),
      expecting_(!first_pid) {
  if (!first_pid) return;
  processes_[*first_pid];
  Thread& first = start_thread(*first_pid, *first_pid, 0, 0);
  first.task = FIRST_TASK;
  if (sources_.graph != nullptr) first.global_id = sources_.graph->first_thread();
  tasks_[first.task] = &first;
}

void Collector::add_process(Newcomer newcomer) {
  const std::scoped_lock lock(inbox_mutex_);
  newcomers_.push_back(std::move(newcomer));
}

void Collector::expect_no_more() {
  const std::scoped_lock lock(inbox_mutex_);
  expecting_ = false;
  sources_.arena.ring_doorbell();
}

void Collector::admit_newcomers() {
  std::unique_lock lock(inbox_mutex_);
  const std::vector<Newcomer> newcomers = std::exchange(newcomers_, {});
  complete_ = !expecting_;
  lock.unlock();
  for (const auto& [pid, task, arguments, image] : newcomers) {
    Thread& thread = start_thread(pid, pid, 0, 0);
    thread.task = task;
    thread.global_id = pid;
    if (task != 0) tasks_[task] = &thread;
    if (image) put(thread, Kind::image, 0, 0, {&*image, 1});
    put(thread, Kind::mark, wire::id(wire::Mark::attached), 0, {}, arguments);
  }
}

void Collector::process_exited(uint32_t pid) {
  const std::scoped_lock lock(inbox_mutex_);
  exited_.push_back(pid);
  sources_.arena.ring_doorbell();
}

void Collector::add_module(ModuleWords words, std::string bytes) {
  const std::scoped_lock lock(inbox_mutex_);
  modules_.emplace_back(words, std::move(bytes));
}

bool Collector::round(bool tick) {
  collected_ = false;
  std::unique_lock lock(inbox_mutex_);
  const std::vector<uint32_t> exited = std::exchange(exited_, {});
  const auto modules = std::exchange(modules_, {});
  lock.unlock();

  SharedArena& arena = sources_.arena;
  const int64_t now = sources_.clock.synchronise();
  const uint64_t last_serial = arena->serials;
  const uint32_t used = std::min<uint32_t>(arena->slots_used, wire::kSlotCount);
  for (uint32_t slot = 0; slot < used; ++slot) {
    slots_[slot].dropped = arena->slots[slot].dropped;
    slots_[slot].head = arena->slots[slot].head;
  }

  // Newcomers and ftrace are read after the end is noted, so that they have all that preceded the events to
  // be taken.
  const uint64_t end = sources_.kernel != nullptr ? sources_.kernel->end() : 0;
  admit_newcomers();
  if (sources_.kernel != nullptr) {
    if (sources_.graph != nullptr) read_function_graph();
    sources_.kernel->drain(end, [this](const kernel_event& event) { take_kernel_event(event); });
    if (sources_.graph != nullptr) finish_kernel_calls(now - kPublishingDelay);
  }
  adopt_new_slots(last_serial);
  for (uint32_t slot = 0; slot < used; ++slot) {
    Thread* thread = slots_[slot].owner;
    if (thread == nullptr) continue;
    if (arena->slots[slot].state == SlotState::ended) {
      end_thread(*thread, 0);
      continue;
    }
    // Kernel events may have carried the reading past the head that was noted.
    if (thread->ring->is_ahead(slots_[slot].head) || !thread->ring->is_ahead(thread->ring->head())) {
      read_ring(*thread, slots_[slot].head);
    }
    report_drops(*thread, wire::Loss::ring_full, slots_[slot].dropped, 0);
    thread->ring->release();
  }
  for (const uint32_t pid : exited) end_process(pid);
  arena.end_round();

  for (const auto& [words, bytes] : modules) {
    out_.select(0);
    out_.put(Kind::module, 0, now, words, bytes);
  }
  settled_ = std::max(settled_, now - kPublishingDelay);
  if (tick || newest_ > watermark_) {
    watermark_ = settled_;
    out_.put(Kind::watermark, tick ? 1 : 0, watermark_);
  }
  return collected_;
}

void Collector::finish() {
  for (auto& [number, thread] : threads_) {
    if (thread.ring)
      report_drops(thread, wire::Loss::ring_full, thread.dropped + sources_.arena->slots[thread.slot].held,
                   0);
  }
  // The frames that are still open have lasted until now.
  if (!threads_.empty()) out_.put(Kind::watermark, 0, std::max(watermark_, settled_));
}

void Collector::sum_up() {
  for (const auto& [cause, count] : losses_) note_loss(notes_, cause, count);
  note_arena_counters(notes_, sources_.arena->ringless_threads, sources_.arena->sandboxed_processes);
}

void Collector::put(Thread& thread, Kind kind, uint32_t id, int64_t time, std::span<const uint64_t> words,
                    std::string_view bytes) {
  newest_ = std::max(newest_, advance(thread, time));
  collected_ = true;
  out_.select(thread.number);
  if (sources_.no_strings && !bytes.empty()) [[unlikely]]
    bytes = without_strings(kind, id, bytes, stripped_);
  out_.put(kind, id, thread.time, words, bytes);
}

void Collector::put_loss(Thread& thread, wire::Loss cause, uint64_t count, int64_t time) {
  losses_[cause] += count;
  put(thread, Kind::lost, wire::id(cause), time, {&count, 1});
}

// Both the slot and the ring give the thread's total so far.
void Collector::report_drops(Thread& thread, wire::Loss cause, uint64_t total, int64_t time) {
  if (total <= thread.dropped && cause == wire::Loss::ring_full) return;
  put_loss(thread, cause, total - std::min(total, thread.dropped), time);
  thread.dropped = std::max(thread.dropped, total);
}

void Collector::know_process(uint32_t pid) {
  if (processes_.try_emplace(pid).second) on_process_(pid);
}

Collector::Thread& Collector::start_thread(uint32_t pid, uint32_t tid, uint64_t fork_token, int64_t time) {
  know_process(pid);
  ++last_thread_;
  Thread& thread = threads_[last_thread_] = {last_thread_, pid, tid, 0, 0, {}};
  processes_[pid].push_back(&thread);
  const uint64_t words[] = {pid, tid, fork_token};
  put(thread, Kind::thread_start, 0, time, words);
  return thread;
}

void Collector::end_thread(Thread& thread, int64_t time) {
  detach_ring(thread);
  put(thread, Kind::thread_end, 0, time);
  tasks_.erase(thread.task);
  std::erase(processes_[thread.pid], &thread);
  threads_.erase(uint32_t{thread.number});
}

void Collector::end_process(uint32_t pid) {
  const int64_t now = sources_.clock.now();
  for (Thread* thread : std::vector(processes_[pid])) end_thread(*thread, now);
  processes_.erase(pid);
}

Collector::Thread* Collector::find_thread(uint32_t pid, uint32_t tid) {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return nullptr;
  const auto found = std::find_if(process->second.begin(), process->second.end(),
                                  [&](const Thread* thread) { return thread->tid == tid; });
  return found == process->second.end() ? nullptr : *found;
}

// These are the slots that the kernel programs did not announce: all of them, if there is no BPF.
void Collector::adopt_new_slots(uint64_t last_serial) {
  std::vector<std::pair<uint64_t, uint32_t>> claims;
  const uint32_t used = std::min<uint32_t>(sources_.arena->slots_used, wire::kSlotCount);
  for (uint32_t slot = 0; slot < used; ++slot) {
    const wire::Slot& shared = sources_.arena->slots[slot];
    if (slots_[slot].owner == nullptr && shared.state >= SlotState::live && shared.serial <= last_serial) {
      claims.emplace_back(shared.serial, slot);
    }
  }
  std::sort(claims.begin(), claims.end());
  for (const auto& [serial, slot] : claims) adopt(slot);
}

void Collector::adopt(uint32_t slot) {
  const wire::Slot& shared = sources_.arena->slots[slot];
  const uint32_t pid = shared.pid;
  const uint32_t tid = shared.tid;
  const int64_t claimed = std::min(sources_.clock.agent_line().at(shared.claim_time), sources_.clock.now());
  Thread* thread = find_thread(pid, tid);
  if (shared.after_exec && thread != nullptr) {
    // An exec leaves only the thread that made it, which takes the first thread's id.
    for (Thread* other : std::vector(processes_[pid])) {
      if (other != thread) end_thread(*other, claimed);
    }
  } else if (thread == nullptr || thread->ring) {
    thread = &start_thread(pid, tid, shared.fork_token, claimed);
  }
  attach_ring(*thread, slot);
}

void Collector::attach_ring(Thread& thread, uint32_t slot) {
  detach_ring(thread);
  wire::Slot& shared = sources_.arena->slots[slot];
  thread.slot = slot;
  thread.ring.emplace(shared, sources_.arena.ring(slot), wire::ring_size(slot));
  slots_[slot].owner = &thread;
  const uint64_t image = shared.image;
  put(thread, Kind::image, 0, 0, {&image, 1});
}

// The thread will write no more to its ring, so all of it is read and the slot is free again.
void Collector::detach_ring(Thread& thread) {
  if (!thread.ring) return;
  read_ring(thread, thread.ring->head());
  thread.ring.reset();
  slots_[thread.slot] = {};
  wire::Slot& shared = sources_.arena->slots[thread.slot];
  report_drops(thread, wire::Loss::ring_full, shared.dropped.exchange(0) + shared.held.exchange(0), 0);
  thread.dropped = 0;
  shared.head = 0;
  shared.tail = 0;
  shared.state = SlotState::free;
}

}  // namespace stratrace::collect
