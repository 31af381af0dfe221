#include "agent/ring.h"

#include <linux/futex.h>
#include <linux/rseq.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <utility>

#include "abi/machine.h"
#include "agent/backlog.h"
#include "agent/captures.h"

namespace stratrace::agent {
namespace {

using wire::Kind;

// Room for a clock record, a processor mark and the longest record, or for the fast path's overrun.
constexpr uint64_t kReserve = wire::kMaxRecordSize + 64;

void ring_doorbell() {
  if (process.arena->doorbell.exchange(1) == 0) sys::own(SYS_futex, &process.arena->doorbell, FUTEX_WAKE, 1);
}

template <typename Ready>
void wait_until(Ready ready) {
  wire::Arena& arena = *process.arena;
  while (tracer_listens()) {
    const uint32_t round = arena.rounds;
    if (ready()) return;
    arena.waiting = 1;
    ring_doorbell();
    // The timeout is how the tracer's death gets noticed.
    const timespec timeout{0, 20'000'000};
    sys::own(SYS_futex, &arena.rounds, FUTEX_WAIT, round, &timeout);
  }
}

// Negative if the thread has no restartable sequences.
int32_t processor_by_rseq() {
  if (!process.has_restartable_sequences || thread.borrowed) return -1;
  const auto* area =
      reinterpret_cast<const rseq*>(thread_pointer() + restart_pointer_offset - offsetof(rseq, rseq_cs));
  return static_cast<int32_t>(area->cpu_id);
}

bool marks_processor() { return process.settings.context.cpu || process.settings.context.cpu_time; }

// Some of what a D script asks for is captured only on the slow path.
bool fast_path_is_safe() {
  return process.settings.use_tsc && processor_by_rseq() >= 0 && !marks_processor() &&
         !process.settings.copies_at_returns;
}

uint64_t unread(const Writer& writer) {
  return writer.head->load(std::memory_order_relaxed) - writer.slot->tail.load(std::memory_order_acquire);
}

bool has_room(const Writer& writer) { return unread(writer) < writer.mask - kReserve; }

// A thread that may not wait holds back its events from three quarters full until half empty. The rest of the
// ring is for names, and for its backlog.
uint64_t capacity(const Writer& writer) {
  return process.settings.drop_when_full ? writer.mask / 4 * 3 : writer.mask - kReserve;
}
bool has_emptied(const Writer& writer) { return unread(writer) < writer.mask / 2; }
bool has_room_for_backlog(const Writer& writer) {
  return unread(writer) < writer.mask - kReserve - wire::kMaxRecordSize / 2;
}
bool is_holding_back(const Writer& writer) {
  return writer.backlog != nullptr && writer.backlog->is_active();
}

Backlog* backlog_of(Writer& writer) {
  if (writer.backlog != nullptr) return writer.backlog;
  sys::Mapping memory(sizeof(Backlog), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  sys::own(SYS_madvise, memory.as(), memory.size(), MADV_DONTFORK);
  return writer.backlog = memory.release<Backlog>();
}

// Whether a record is rare, and others would make no sense without it.
bool is_essential(Kind kind, uint32_t id) {
  if (kind == Kind::mark)
    return id != wire::id(wire::Mark::task) && id != wire::id(wire::Mark::script_line) &&
           id != wire::id(wire::Mark::memory);
  return kind == Kind::script_name || kind == Kind::fork || kind > Kind::kernel_entry;
}

// Opens the fast path for at most a quarter of the ring, so that the collector is called in good time.
void open_fast_path(Writer& writer) {
  const uint64_t used = unread(writer);
  const uint64_t quarter = writer.mask / 4;
  if (used >= quarter) ring_doorbell();
  const uint64_t room = capacity(writer) - std::min(used, capacity(writer));
  writer.limit = *writer.head + std::min(room, quarter);
  writer.epoch = reporting() && fast_path_is_safe() && !is_holding_back(writer) ? writer.recorded_epoch : 0;
}

// The thread's writer once its ring has room for any record, or null.
Writer* ready_writer(SignalsHeld& held) {
  while (tracer_listens()) {
    if (thread_writer->slot == nullptr && !thread.ringless) claim_ring();
    if (thread_writer->slot == nullptr) break;
    if (has_room(*thread_writer) || process.settings.drop_when_full) return thread_writer;
    // A handler that forks leaves the child with no ring.
    held.admit_during(
        [] { wait_until([] { return thread_writer->slot == nullptr || has_room(*thread_writer); }); });
  }
  return nullptr;
}

uint64_t* at_head(const Writer& writer) {
  return reinterpret_cast<uint64_t*>(writer.ring + (*writer.head & writer.mask));
}

void advance(Writer& writer, size_t bytes) {
  writer.head->store(*writer.head + bytes, std::memory_order_release);
}

void mark_processor(Writer& writer, uint32_t time) {
  int32_t processor = processor_by_rseq();
  if (processor < 0) sys::own(SYS_getcpu, &processor, nullptr, nullptr);
  timespec used{};
  if (process.settings.context.cpu_time) sys::own(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
  uint64_t* mark = at_head(writer);
  mark[0] = wire::header(Kind::mark, wire::id(wire::Mark::processor), 2) | uint64_t{time} << 32;
  mark[1] = processor;
  mark[2] = used.tv_sec * uint64_t{1'000'000'000} + used.tv_nsec;
  const bool moved = std::exchange(thread.marked_processor, processor) != processor;
  if (moved || process.settings.context.cpu_time) advance(writer, 3 * sizeof(uint64_t));
}

void set_muted(bool muted) {
  if (thread_writer->slot == nullptr) return;
  thread_writer->slot->muted = muted ? 1 : 0;
  open_fast_path(*thread_writer);
}

}  // namespace

uint64_t read_clock() {
  if (process.settings.use_tsc) return machine::cycle_counter();
  timespec now{};
  sys::own(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

SlowRecord::SlowRecord(Kind kind, uint32_t id, std::span<const uint64_t> words)
    : writer_(ready_writer(held_)), header_(wire::header(kind, id)), words_(words) {
  if (writer_ == nullptr) return;
  Writer& writer = *writer_;
  if (is_holding_back(writer) && has_emptied(writer)) flush_backlog(writer);
  if ((!is_holding_back(writer) && unread(writer) < capacity(writer)) ||
      (is_essential(kind, id) && has_room(writer))) {
    begin();
    return;
  }
  writer.epoch = 0;
  ring_doorbell();
  Backlog* backlog = backlog_of(writer);
  if (backlog != nullptr) backlog->activate();
  if (backlog == nullptr) {
    ++writer.slot->dropped;
  } else if (kind == Kind::script_name) {
    start_ = backlog->room_for_name();
  } else {
    backlog->hold(*writer.slot, header_, words);
  }
  in_backlog_ = start_ != nullptr;
  if (!in_backlog_) writer_ = nullptr;
}

SlowRecord::SlowRecord(Writer& writer, uint32_t header, std::span<const uint64_t> words)
    : writer_(&writer), header_(wire::header(wire::kind_of(header), wire::id_of(header))), words_(words) {
  begin();
}

void flush_backlog(Writer& writer) {
  writer.backlog->flush(
      *writer.slot, [](uint32_t header, std::span<const uint64_t> words, std::string_view bytes) {
        const bool fits = wire::kind_of(header) == Kind::mark ? has_room(*thread_writer)
                                                              : has_room_for_backlog(*thread_writer);
        if (fits) SlowRecord(*thread_writer, header, words).add(bytes);
        return fits;
      });
}

void SlowRecord::begin() {
  const uint64_t now = read_clock();
  time_ = static_cast<uint32_t>(now);
  if (const auto epoch = static_cast<uint32_t>((now >> 32) + 1); epoch != writer_->recorded_epoch) {
    uint64_t* clock = at_head(*writer_);
    clock[0] = wire::header(Kind::clock, 0, 1);
    clock[1] = now >> 32;
    advance(*writer_, 16);
    writer_->recorded_epoch = epoch;
  }
  if (marks_processor()) mark_processor(*writer_, time_);
  start_ = at_head(*writer_);
}

std::span<char> SlowRecord::room() const {
  if (writer_ == nullptr) return {};
  return {reinterpret_cast<char*>(start_ + 2 + words_.size()) + byte_count_, wire::kMaxBytes - byte_count_};
}

void SlowRecord::add(std::string_view bytes) {
  const size_t size = std::min(bytes.size(), room().size());
  if (size != 0) std::memcpy(room().data(), bytes.data(), size);
  grow(size);
}

SlowRecord::~SlowRecord() {
  if (writer_ == nullptr) return;
  uint64_t* next = start_;
  const uint64_t count = byte_count_ == 0 ? words_.size() : wire::kLongForm;
  *next++ = header_ | count << wire::kCountShift | uint64_t{time_} << 32;
  if (byte_count_ != 0) *next++ = words_.size() | byte_count_ << 32;
  for (const uint64_t word : words_) *next++ = word;
  const size_t size = (next - start_) * 8 + wire::padded(byte_count_);
  if (in_backlog_) {
    writer_->backlog->keep_name(size);
    return;
  }
  advance(*writer_, size);
  open_fast_path(*writer_);
}

void append_slowly(uint32_t header, const uint64_t* words) {
  if (!reporting()) return;
  const std::span all(words, wire::count_of(header));
  if (Writer& writer = *thread_writer; is_holding_back(writer) && !has_emptied(writer) && tracer_listens() &&
                                       writer.backlog->hold(*writer.slot, header, all)) {
    return;
  }
  SlowRecord(wire::kind_of(header), wire::id_of(header), all);
}

void emit_text(Kind kind, uint32_t id, std::string_view text) {
  if (process.on) SlowRecord(kind, id, {}).add(text);
}

Quiet::Quiet() {
  ready_writer(held_);
  if (thread.quiet++ == 0) set_muted(true);
}

Quiet::~Quiet() {
  if (--thread.quiet == 0) set_muted(false);
}

void wait_for_kernel_buffer() {
  wait_until([] { return *process.kernel_pressure == 0; });
}

void flush_before_blocking() {
  if (!is_holding_back(*thread_writer) || !has_room_for_backlog(*thread_writer)) return;
  const SignalsHeld held;
  flush_backlog(*thread_writer);
}

}  // namespace stratrace::agent
