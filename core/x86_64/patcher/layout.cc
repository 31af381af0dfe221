#include "patcher/layout.h"

#include <algorithm>

#include "wire/arena.h"

namespace stratrace::patcher {
namespace {

constexpr ptrdiff_t kMaxLookBack = 4;

// Whether a set holds a value in [start, end).
bool holds_any(const std::set<uint64_t>& values, uint64_t start, uint64_t end) {
  const auto found = values.lower_bound(start);
  return found != values.end() && *found < end;
}

}  // namespace

const Window* Layout::window_at(uint64_t address) const {
  const auto next = windows_.upper_bound(address);
  return next != windows_.begin() && std::prev(next)->second.end() > address ? &std::prev(next)->second
                                                                             : nullptr;
}

std::set<uint64_t> Layout::move(const std::set<uint64_t>& addresses) {
  std::set<uint64_t> refused;
  std::vector<const Instruction*> awkward;
  for (const uint64_t address : addresses) {
    const Instruction* in = code_.covering(address);
    if (in == nullptr || in->address != address) {
      refused.insert(address);
    } else if (!move_plainly(*in)) {
      awkward.push_back(in);
    }
  }
  // These come second, so that a relay never takes bytes that a plain window could have had.
  for (const Instruction* in : awkward) {
    if (!move_plainly(*in) && (live_ || (!move_with_relay(*in) && !move_with_branches(*in))))
      refused.insert(in->address);
  }
  return refused;
}

bool Layout::move_plainly(const Instruction& in) {
  if (window_at(in.address) != nullptr) return true;
  if (const auto found = find_window(in, kJumpSize, Entered::only_at_start)) {
    windows_[found->front().address] = {*found, {}};
    return true;
  }
  // A window that ends shortly before can grow to take it in.
  const Instruction* const first = code_.function_at(in.address).data();
  for (const Instruction* at = &in; at != first && &in - at <= kMaxLookBack; --at) {
    if (!is_available(*at) || !can_follow(at[-1], *at, Entered::only_at_start)) break;
    if (const Window* before = window_at(at[-1].address)) {
      windows_[before->start()].instructions = {before->instructions.data(), &in + 1};
      return true;
    }
  }
  return false;
}

bool Layout::move_with_relay(const Instruction& in) {
  const auto found = find_window(in, kShortJumpSize, Entered::only_at_start);
  if (!found) return false;
  const uint64_t start = found->front().address;
  Window& window = windows_[start] = {*found, start};
  window.relay = find_relay(start + kShortJumpSize);
  if (!window.relay) {
    windows_.erase(start);
    return false;
  }
  relays_.insert(*window.relay);
  return true;
}

bool Layout::move_with_branches(const Instruction& in) {
  const auto found = find_window(in, kJumpSize, Entered::anywhere_known);
  if (!found) return false;
  const uint64_t start = found->front().address;
  windows_[start] = {*found, {}};
  for (const Instruction& inner : found->subspan(1)) {
    for (const Instruction* branch : code_.arrivals_at(inner).branches) {
      if (move_plainly(*branch) || move_with_relay(*branch)) continue;
      // Windows made on the way are harmless.
      windows_.erase(start);
      return false;
    }
  }
  return true;
}

std::optional<Instructions> Layout::find_window(const Instruction& in, size_t size, Entered entered) {
  const Instructions function = code_.function_at(in.address);
  const Instruction* const end = function.data() + function.size();
  const Instruction* last = &in;
  if (!is_available(in)) return std::nullopt;
  // Forwards first: what follows an instruction is less often the target of a jump table.
  while (last->end() - in.address < size && last + 1 != end && is_available(last[1]) &&
         can_follow(*last, last[1], entered)) {
    ++last;
  }
  const Instruction* first = &in;
  while (last->end() - first->address < size ||
         (live_ && first->address % wire::kPageSize > wire::kPageSize - size)) {
    if (first == function.data() || !is_available(first[-1]) || !can_follow(first[-1], *first, entered)) {
      return std::nullopt;
    }
    --first;
  }
  return Instructions(first, last + 1);
}

bool Layout::can_follow(const Instruction& previous, const Instruction& next, Entered entered) {
  // A call returns to the original code. Code that is not fallen into may be an exception's landing pad.
  if (previous.is_call() || (!previous.falls_through() && next.flow != Flow::padding)) return false;
  const CodeMap::Arrivals arrivals = code_.arrivals_at(next);
  return entered == Entered::only_at_start ? arrivals.none() : !arrivals.unknown;
}

bool Layout::is_available(const Instruction& in) const {
  return in.flow != Flow::unmovable && window_at(in.address) == nullptr && is_unwritten(in.address, in.end());
}

bool Layout::is_unwritten(uint64_t start, uint64_t end) const {
  if (holds_any(untouchable_, start, end) || holds_any(relays_, start - kJumpSize + 1, end)) return false;
  for (auto at = windows_.lower_bound(start - kJumpSize + 1); at != windows_.end() && at->first < end; ++at) {
    if (at->first + (at->second.relay ? kShortJumpSize : kJumpSize) > start) return false;
  }
  return true;
}

std::optional<uint64_t> Layout::find_relay(uint64_t from) {
  const uint64_t lowest = from - std::min<uint64_t>(from, 128);
  const uint64_t highest = from + 127;
  const auto is_dead = [&](uint64_t address) {
    const Instruction* in = code_.covering(address);
    if (in == nullptr || in->flow != Flow::padding) return false;
    // Padding that is branched into is live from there on.
    for (; in->flow == Flow::padding; --in) {
      if (!code_.arrivals_at(*in).none()) return false;
    }
    return true;
  };
  size_t run = 0;
  for (uint64_t address = lowest; address < highest + kJumpSize; ++address) {
    run = is_dead(address) && is_unwritten(address, address + 1) ? run + 1 : 0;
    if (run == kJumpSize) return address + 1 - kJumpSize;
  }

  for (uint64_t address = lowest; address <= highest; ++address) {
    const Instruction* in = code_.covering(address);
    if (in == nullptr || in->address != address || in->flow == Flow::padding) continue;
    const auto found = find_window(*in, 2 * kJumpSize, Entered::only_at_start);
    const uint64_t relay = found ? found->front().address + kJumpSize : 0;
    if (!found || relay < lowest || relay > highest) continue;
    windows_[found->front().address] = {*found, {}};
    return relay;
  }
  return std::nullopt;
}

}  // namespace stratrace::patcher
