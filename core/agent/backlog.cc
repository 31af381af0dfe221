#include "agent/backlog.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace stratrace::agent {
namespace {

using wire::Kind;
using wire::kind_of;

// Lanes take turns, so a record's partner may lie some way back.
constexpr size_t kFurthestBack = 256;

bool is_script(uint32_t header) {
  return kind_of(header) == Kind::script_entry || kind_of(header) == Kind::script_end;
}

bool is_entry(uint32_t header) {
  const Kind kind = kind_of(header);
  return kind == Kind::script_entry || kind == Kind::native_entry || kind == Kind::syscall_entry;
}

bool is_event(uint32_t header) { return kind_of(header) != Kind::stack && kind_of(header) != Kind::lane; }

bool is_jump(uint32_t header) {
  return kind_of(header) == Kind::stack && wire::id_of(header) == wire::id(wire::StackChange::jumped);
}

bool shapes_tree(Kind kind, uint32_t id) {
  if (kind == Kind::stack) return id <= wire::id(wire::StackChange::signal_stack);
  if (kind == Kind::lane) return id == wire::id(wire::LaneChange::finished);
  return kind <= Kind::syscall_return && kind != Kind::native_point;
}

}  // namespace

// A handler that left by a jump has left `busy_` set, but then the stack is no longer deeper than it was.
bool Backlog::is_interrupted() const {
  if (busy_ == 0) return false;
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (busy_ > here + 1024) return true;
  // The signal stack may lie above the thread's own.
  stack_t stack{};
  sys::own(SYS_sigaltstack, nullptr, &stack);
  return (stack.ss_flags & SS_ONSTACK) != 0 && busy_ - sys::word(stack.ss_sp) >= stack.ss_size;
}

void Backlog::activate() {
  if (!std::exchange(active_, true)) lane_ = thread.lane;
}

bool Backlog::hold(wire::Slot& slot, uint32_t header, std::span<const uint64_t> words) {
  const Kind kind = kind_of(header);
  const uint32_t id = wire::id_of(header);
  if (kind == Kind::lost) slot.dropped += words[0];
  if (kind == Kind::native_point) ++slot.dropped;
  if (!shapes_tree(kind, id)) return true;
  if (is_interrupted()) {  // A handler's calls balance among themselves.
    slot.dropped += is_event(header) ? 1 : 0;
    return true;
  }

  Held record{0, thread.lane, {}};
  words = words.first(std::min(words.size(), std::size(record.words)));
  record.header = wire::header(kind, id, words.size());
  std::copy(words.begin(), words.end(), record.words);
  busy_ = reinterpret_cast<uintptr_t>(&record);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const bool taken = active_;
  if (taken) take(slot, record);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  busy_ = 0;
  return taken;
}

// The last held record of the same lane and side: script, or machine.
Backlog::Held* Backlog::last_like(const Held& record) {
  for (size_t index = count_; index-- > 0 && count_ - index < kFurthestBack;) {
    Held& held = held_[index];
    if (held.lane == record.lane && kind_of(held.header) != Kind::lane &&
        is_script(held.header) == is_script(record.header) && !is_jump(held.header)) {
      return &held;
    }
  }
  return nullptr;
}

void Backlog::cancel(wire::Slot& slot, Held* entry) {
  std::copy(entry + 1, held_ + count_, entry);
  --count_;
  --slot.held;
  slot.dropped += 2;
}

void Backlog::take(wire::Slot& slot, const Held& record) {
  const uint32_t id = wire::id_of(record.header);
  Held* last = is_entry(record.header) ? nullptr : last_like(record);
  const auto last_is = [&](Kind kind) { return last != nullptr && kind_of(last->header) == kind; };
  bool ends_last = false;
  switch (kind_of(record.header)) {
    case Kind::script_end:
      ends_last = last_is(Kind::script_entry) && (id == 0 || id == wire::id_of(last->header));
      break;
    case Kind::native_return:
      ends_last = last_is(Kind::native_entry) && wire::slot_tag(last->words[0]) == id;
      break;
    case Kind::native_cut: ends_last = last_is(Kind::native_entry); break;
    case Kind::syscall_return: ends_last = last_is(Kind::syscall_entry); break;
    default: break;
  }
  if (ends_last) return cancel(slot, last);
  if (is_jump(record.header)) {
    for (; last_is(Kind::native_entry) && last->words[0] < record.words[0]; last = last_like(record))
      cancel(slot, last);
    if (Held& newest = held_[count_ == 0 ? 0 : count_ - 1];
        count_ != 0 && is_jump(newest.header) && newest.lane == record.lane) {
      newest.words[0] = std::max(newest.words[0], record.words[0]);
      return;
    }
  }
  if (count_ == std::size(held_)) {
    overrun_ = true;
    count_ = 0;
    slot.dropped += slot.held.exchange(0);
  }
  held_[count_++] = record;
  slot.held += is_event(record.header) ? 1 : 0;
}

uint64_t* Backlog::room_for_name() {
  return names_size_ + wire::kMaxRecordSize > sizeof names_
             ? nullptr
             : reinterpret_cast<uint64_t*>(names_ + names_size_);
}

bool Backlog::flush_names(Sender send) {
  while (names_sent_ != names_size_) {
    const auto* record = reinterpret_cast<const uint64_t*>(names_ + names_sent_);
    const std::span words(record + 2, static_cast<uint32_t>(record[1]));
    const std::string_view bytes(reinterpret_cast<const char*>(words.data() + words.size()), record[1] >> 32);
    if (!send(static_cast<uint32_t>(record[0]), words, bytes)) return false;
    names_sent_ += 16 + words.size_bytes() + wire::padded(bytes.size());
  }
  names_sent_ = names_size_ = 0;
  return true;
}

bool Backlog::flush_frames(Sender send) {
  const auto switch_to = [&](uint64_t lane) {
    if (lane != lane_ &&
        !send(wire::header(Kind::lane, wire::id(wire::LaneChange::switched)), {&lane, 1}, {}))
      return false;
    lane_ = lane;
    return true;
  };
  const Held* next = held_;
  while (next != held_ + count_ && switch_to(next->lane) &&
         send(next->header, {next->words, wire::count_of(next->header)}, {})) {
    ++next;
  }
  count_ = std::copy(next, static_cast<const Held*>(held_ + count_), held_) - held_;
  return count_ == 0 && switch_to(thread.lane);
}

void Backlog::flush(wire::Slot& slot, Sender send) {
  const uint64_t loss = slot.dropped;
  const uint64_t on = 1;
  const uint64_t off = 0;
  constexpr uint32_t kInferring = wire::header(Kind::mark, wire::id(wire::Mark::inferring));
  const wire::Loss cause = overrun_ ? wire::Loss::ring_overrun : wire::Loss::ring_full;
  if (is_interrupted() || !flush_names(send) ||
      !send(wire::header(Kind::lost, wire::id(cause)), {&loss, 1}, {}) || !send(kInferring, {&on, 1}, {})) {
    return;
  }
  overrun_ = false;
  active_ = !flush_frames(send);
  send(kInferring, {&off, 1}, {});
  slot.held = std::count_if(held_, held_ + count_, [](const Held& held) { return is_event(held.header); });
}

}  // namespace stratrace::agent
