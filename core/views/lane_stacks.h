// Each lane's open frames, for a view that adds up time.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "stitch/event.h"

namespace stratrace::views {

// `Lane` has a vector of `frames`, and is forgotten while that is empty.
template <typename Lane>
class LaneStacks {
 public:
  struct Step {
    Lane& lane;
    uint64_t elapsed;  // How long the lane has run since its previous event.
  };

  [[nodiscard]] bool is_current(const stitch::Event& event) const { return event.lane == id_; }

  Step advance(const stitch::Event& event) {
    if (!is_current(event)) [[unlikely]]
      switch_to(event.lane);
    return {*lane_, event.clock - std::exchange(clock_, event.clock)};
  }

 private:
  void switch_to(uint64_t id) {
    if (lane_ != nullptr && lane_->frames.empty()) lanes_.erase(id_);
    clocks_.resize(std::max(clocks_.size(), id + 1));
    clocks_[id_] = clock_;
    id_ = id;
    clock_ = clocks_[id];
    lane_ = &lanes_[id];
  }

  std::unordered_map<uint64_t, Lane> lanes_;
  std::vector<uint64_t> clocks_;  // Lanes are numbered from 1, with no gaps.
  uint64_t id_ = 0;
  uint64_t clock_ = 0;
  Lane* lane_ = nullptr;
};

inline bool is_wait(const stitch::Event& event) { return event.kernel_stack != nullptr; }

}  // namespace stratrace::views
