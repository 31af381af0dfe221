#include "views/filter.h"

#include <algorithm>

#include "views/values.h"
#include "wire/glob.h"

namespace stratrace::views {
namespace {

using stitch::Event;
using stitch::EventType;

bool allows(const std::vector<uint32_t>& ids, uint32_t id) {
  return ids.empty() || std::ranges::contains(ids, id);
}

}  // namespace

bool is_named(const std::string& glob, std::string_view name) {
  return glob == name || wire::glob_matches(glob, name) || wire::glob_matches("*[:.#]" + glob, name);
}

Filter::Verdict Filter::judge(const stitch::Function& function) {
  if (function.index >= verdicts_.size()) verdicts_.resize(function.index + 1);
  Verdict& verdict = verdicts_[function.index];
  if (verdict.known) return verdict;
  verdict.known = true;
  for (const std::string& glob : options_.under) verdict.under |= is_named(glob, function.name);
  for (const std::string& glob : options_.hide) {
    verdict.hidden |= is_named(glob, function.name) || wire::glob_picks(glob, function.name, function.file);
  }
  found_under_ |= verdict.under;
  return verdict;
}

bool Filter::is_hidden(std::string_view mark) const {
  return std::ranges::contains(options_.hide_marks, mark) ||
         std::any_of(options_.hide.begin(), options_.hide.end(),
                     [&](const std::string& glob) { return wire::glob_matches(glob, mark); });
}

void Filter::event(const Event& event) {
  if (event.type == EventType::plain_program || event.type == EventType::script_start) {
    if (allows(options_.pids, event.pid)) next_.event(event);
    return;
  }
  Lane& lane = lanes_[event.lane];
  release_slow(lane, event.time);
  if (event.type == EventType::entry) return enter(lane, event);
  if (event.type == EventType::end) {
    leave(lane, event);
  } else {
    const bool under = options_.under.empty() || (!lane.frames.empty() && lane.frames.back().under);
    const bool hidden = (event.type != EventType::exec && event.duration < options_.slower_than) ||
                        (event.type == EventType::point && judge(*event.function).hidden) ||
                        (event.type == EventType::kernel_mark && is_hidden(details_of(event).name));
    // What was lost might have passed.
    if (event.type == EventType::lost || (under && !hidden && lane.kept < options_.depth)) {
      pass(event, lane.kept - lane.held.size());
    }
  }
  if (lane.frames.empty()) lanes_.erase(event.lane);
}

void Filter::enter(Lane& lane, const Event& event) {
  const Verdict verdict = judge(*event.function);
  const bool under =
      options_.under.empty() || verdict.under || (!lane.frames.empty() && lane.frames.back().under);
  const bool kept = under && !verdict.hidden && lane.kept < options_.depth;
  lane.frames.push_back({kept, under});
  if (!kept) return;
  if (options_.slower_than == 0) {
    pass(event, lane.kept);
  } else {
    lane.held.emplace_back().hold(event);
  }
  ++lane.kept;
}

void Filter::leave(Lane& lane, const Event& event) {
  const bool kept = lane.frames.back().kept;
  lane.frames.pop_back();
  if (!kept) return;
  --lane.kept;
  if (lane.held.empty()) {
    pass(event, lane.kept);
  } else {
    lane.held.pop_back();
  }
}

// A call is known to be slow before it ends, so one that is stuck shows up too.
void Filter::release_slow(Lane& lane, uint64_t now) {
  size_t count = 0;
  for (; count < lane.held.size() && now - lane.held[count].get().time >= options_.slower_than; ++count)
    pass(lane.held[count].get(), lane.kept - lane.held.size() + count);
  lane.held.erase(lane.held.begin(), lane.held.begin() + static_cast<ptrdiff_t>(count));
}

void Filter::tick(uint64_t time) {
  if (options_.slower_than != 0) {
    for (auto& [id, lane] : lanes_) release_slow(lane, time);
  }
  next_.tick(time);
}

void Filter::pass(Event event, uint32_t depth) {
  if (event.time < options_.since || event.time > options_.until || !allows(options_.pids, event.pid) ||
      !allows(options_.tids, event.tid)) {
    return;
  }
  event.depth = depth;
  next_.event(event);
}

}  // namespace stratrace::views
