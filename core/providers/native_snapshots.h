// The memory that the agent copies at native probes, on its way to the entry or return that follows it.
//
// A signal handler's calls may come in between, so each copy names the return slot of the call that it is
// for.
#pragma once

#include <algorithm>
#include <list>

#include "d/firing.h"
#include "recording/block.h"
#include "stitch/event.h"

namespace stratrace::providers {

class NativeSnapshots {
 public:
  void take(uint32_t tid, const recording::Record& record) {
    if (record.kind != wire::Kind::mark || record.id != wire::id(wire::Mark::memory)) return;
    // Those of a call that was lost are never claimed.
    if (waiting_.size() == kMostWaiting) waiting_.pop_front();
    const auto next = record.word(2) != 0 ? d::Snapshot::Next::unreadable : d::Snapshot::Next::not_captured;
    const uint64_t slot = record.word(0);
    if (record.word(3) == 0) std::erase_if(waiting_, [&](const Copy& old) { return old.is_for(tid, slot); });
    waiting_.push_back({tid, slot, record.word(1), next, std::string(record.bytes)});
  }

  void forget() { waiting_.clear(); }
  [[nodiscard]] bool empty() const { return waiting_.empty(); }

  // The result is good until the next call.
  std::span<const d::Snapshot> claim(const stitch::Event& event) {
    const uint64_t slot = event.stack_address | (event.type == stitch::EventType::end ? 1 : 0);
    claimed_.clear();
    snapshots_.clear();
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto copy = next++;
      if (!copy->is_for(event.tid, slot)) continue;
      claimed_.splice(claimed_.end(), waiting_, copy);
      snapshots_.push_back({copy->address, copy->bytes, copy->next});
    }
    return snapshots_;
  }

 private:
  static constexpr size_t kMostWaiting = 1024;

  struct Copy {
    uint32_t tid;
    uint64_t slot;
    uint64_t address;
    d::Snapshot::Next next;
    std::string bytes;

    [[nodiscard]] bool is_for(uint32_t thread, uint64_t its_slot) const {
      return tid == thread && slot == its_slot;
    }
  };

  std::list<Copy> waiting_;
  std::list<Copy> claimed_;
  std::vector<d::Snapshot> snapshots_;
};

}  // namespace stratrace::providers
