#include "flight/triggers.h"

#include <algorithm>

#include "views/filter.h"

namespace stratrace::flight {
namespace {

constexpr uint64_t kNoLimit = ~uint64_t{0};

}  // namespace

uint64_t Triggers::limit_of(const stitch::Function& function) {
  if (function.index >= limits_.size()) limits_.resize(function.index + 1);
  std::optional<uint64_t>& limit = limits_[function.index];
  if (limit) return *limit;
  limit = kNoLimit;
  for (const Trigger& trigger : triggers_) {
    if (views::is_named(trigger.name, function.name)) limit = std::min(*limit, trigger.duration);
  }
  return *limit;
}

void Triggers::event(const stitch::Event& event) {
  const bool entry = event.type == stitch::EventType::entry;
  if ((!entry && event.type != stitch::EventType::end) || limit_of(*event.function) == kNoLimit) return;
  const Place place{event.lane, event.depth};
  const uint64_t limit = limit_of(*event.function);
  if (entry) {
    watched_[place] = {event.function, event.time + limit};
    return;
  }
  const auto call = watched_.extract(place);
  if (slow_ && slow_place_ == place) slow_->ended = true;
  if (!slow_ && call && event.time > call.mapped().deadline) slow_ = {event.function->name, limit, true};
}

const std::optional<Triggers::SlowCall>& Triggers::slow_call(uint64_t time) {
  const auto late =
      std::ranges::find_if(watched_, [&](const auto& call) { return time > call.second.deadline; });
  if (slow_ || late == watched_.end()) return slow_;
  slow_place_ = late->first;
  return slow_ = {late->second.function->name, limit_of(*late->second.function), false};
}

void Triggers::rearm(uint64_t time) {
  std::erase_if(watched_, [&](const auto& call) { return time > call.second.deadline; });
  slow_.reset();
}

}  // namespace stratrace::flight
