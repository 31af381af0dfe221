#include "patcher/code_map.h"

#include <emmintrin.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

namespace stratrace::patcher {
namespace {

template <typename T>
T load(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

constexpr auto kExecutable = std::views::filter(&elf::Segment::executable);

using Lanes = uint8_t __attribute__((vector_size(16)));

// Visits the offset of each byte for which `test(byte before, byte)` holds, where zeros surround the code.
// The test is given sixteen at a time, in order. Four such go together, since it is leaving the inner loop
// that costs.
template <typename Test, typename Visit>
void for_each_pair(std::span<const uint8_t> code, Test test, Visit visit) {
  constexpr size_t kStep = 4 * sizeof(Lanes);
  const size_t size = code.size();
  for (size_t at = 0; at < size; at += kStep) {
    uint8_t edge[1 + kStep];
    const uint8_t* bytes = code.data() + at;
    if (at == 0 || at + kStep > size) {
      std::ranges::fill(edge, 0);
      edge[0] = at == 0 ? 0 : bytes[-1];
      bytes = static_cast<uint8_t*>(std::memcpy(edge + 1, bytes, std::min(kStep, size - at)));
    }
    uint64_t mask = 0;
#pragma GCC unroll 4
    for (size_t part = 0; part < kStep; part += sizeof(Lanes)) {
      const auto hits = test(load<Lanes>(bytes + part - 1), load<Lanes>(bytes + part));
      mask |= uint64_t{static_cast<uint16_t>(_mm_movemask_epi8(std::bit_cast<__m128i>(hits)))} << part;
    }
    for (; mask != 0; mask &= mask - 1) visit(at + std::countr_zero(mask));
  }
}

bool is_short_branch(uint8_t opcode) {
  return opcode == 0xeb || (opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0;
}

}  // namespace

CodeMap::CodeMap(std::vector<elf::Segment> segments, std::vector<elf::Extent> functions)
    : segments_(std::move(segments)) {
  for (const elf::Segment& segment : segments_ | kExecutable) {
    code_start_ = std::min(code_start_, segment.address);
    code_end_ = std::max(code_end_, segment.address + segment.bytes.size());
  }
  // No 32-bit displacement could span more.
  if (code_end_ <= code_start_ || code_end_ - code_start_ > uint64_t{1} << 31) return;
  std::ranges::stable_sort(functions, {}, &elf::Extent::start);  // They come mostly in order.
  functions_.reserve(functions.size());
  // A function with a second entry is split there; the second part runs on to the end of the whole.
  uint64_t furthest = 0;
  for (const elf::Extent& extent : functions) {
    const elf::Segment* segment = segment_at(extent.start);
    if (segment == nullptr || !segment->executable) continue;
    furthest = std::max(furthest, extent.end);
    if (functions_.empty() || functions_.back().extent.start != extent.start) functions_.emplace_back();
    functions_.back().extent = {extent.start, furthest};
  }
}

const elf::Segment* CodeMap::segment_at(uint64_t address) const {
  for (const elf::Segment& segment : segments_) {
    if (address - segment.address < segment.bytes.size()) return &segment;
  }
  return nullptr;
}

std::span<const uint8_t> CodeMap::bytes_from(uint64_t address) const {
  const elf::Segment* segment = segment_at(address);
  return segment == nullptr ? std::span<const uint8_t>() : segment->bytes.subspan(address - segment->address);
}

std::vector<CodeMap::Function>::iterator CodeMap::function_after(uint64_t address) {
  return std::ranges::upper_bound(functions_, address, {},
                                  [](const Function& it) { return it.extent.start; });
}

uint64_t CodeMap::function_start(uint64_t address) {
  const auto next = function_after(address);
  return next == functions_.begin() ? 0 : next[-1].extent.start;
}

CodeMap::Function* CodeMap::decoded_function(uint64_t address) {
  const auto next = function_after(address);
  if (next == functions_.begin()) return nullptr;
  Function& function = next[-1];
  if (!function.decoded)
    decode_function(function, next == functions_.end() ? ~uint64_t{0} : next->extent.start);
  return &function;
}

Instructions CodeMap::function_at(uint64_t address) {
  const Function* function = decoded_function(address);
  return function != nullptr ? function->instructions : Instructions();
}

const Instruction* CodeMap::covering(uint64_t address) {
  const Instructions function = function_at(address);
  const auto found = std::partition_point(function.begin(), function.end(),
                                          [&](const Instruction& in) { return in.end() <= address; });
  return found == function.end() ? nullptr : &*found;
}

void CodeMap::decode_function(Function& function, uint64_t limit) {
  function.decoded = true;
  uint64_t address = function.extent.start;
  std::span<const uint8_t> bytes = bytes_from(address);
  bytes = bytes.first(std::min<uint64_t>(bytes.size(), limit - address));
  // Hand-written code keeps data between functions, so past the known end only what can be reached is code.
  uint64_t reachable = std::max(function.extent.end, address + 1);
  bool fallen_into = true;
  std::vector<Instruction>& instructions = function.instructions;
  instructions.reserve(std::min<uint64_t>(bytes.size(), reachable - address) / 4 + 4);
  while (std::optional<Instruction> next = decode(address, bytes)) {
    const bool filler = next->flow == Flow::nop || next->bytes[0] == 0xcc;
    if (filler && !fallen_into) next->flow = Flow::padding;
    if (address >= reachable && next->flow != Flow::padding) break;
    fallen_into = next->falls_through();
    address = next->end();
    // A call at the very end is one that does not return.
    if (fallen_into && (!next->is_call() || function.extent.end <= function.extent.start)) {
      reachable = std::max(reachable, address + 1);
    }
    if (next->flow == Flow::conditional_jump && address > function.extent.end && next->target < limit) {
      reachable = std::max(reachable, next->target + 1);
    }
    bytes = bytes.subspan(next->size);
    instructions.push_back(*next);
  }
}

// A table's length is not known, so entries are taken for as long as they point into the function.
void CodeMap::pin_indirect_targets(Instructions instructions) {
  const auto jumps = [](const Instruction& in) { return in.flow == Flow::indirect_jump; };
  if (std::none_of(instructions.begin(), instructions.end(), jumps)) return;
  const auto pin = [&](uint64_t target) {
    if (target > instructions.front().address && target < instructions.back().end()) {
      pinned_[target - code_start_] = true;
      return true;
    }
    const elf::Segment* segment = segment_at(target);
    return segment != nullptr && segment->executable;
  };
  for (const Instruction& in : instructions) {
    if (in.target == 0 || in.is_direct_jump() || in.is_call()) continue;
    const bool relative = in.takes_address && in.rip_offset != 0;
    if (relative) pin(in.target);
    const std::span<const uint8_t> table = bytes_from(in.target);
    for (size_t at = 0; relative && at + 4 <= table.size() && pin(in.target + load<int32_t>(&table[at]));)
      at += 4;
    for (size_t at = 0; at + 8 <= table.size() && pin(load<uint64_t>(&table[at]));) at += 8;
  }
}

void CodeMap::scan_far_branches() {
  far_targets_.resize(code_end_ - code_start_);
  pinned_.resize(far_targets_.size());
  far_branches_.reserve(far_targets_.size() / 16);
  for (const elf::Segment& segment : segments_ | kExecutable) {
    const auto is_far_branch = [](Lanes before, Lanes opcode) {
      return (opcode & 0xfe) == 0xe8 || (before == 0x0f && (opcode & 0xf0) == 0x80);
    };
    for_each_pair(segment.bytes, is_far_branch, [&](size_t opcode) {
      if (opcode + 5 > segment.bytes.size()) return;
      const uint64_t from = segment.address + opcode - code_start_;
      const uint64_t target = from + 5 + load<int32_t>(&segment.bytes[opcode + 1]);
      if (target >= far_targets_.size()) return;
      far_targets_[target] = true;
      far_branches_.push_back({static_cast<uint32_t>(target), static_cast<uint32_t>(from)});
    });
  }
}

void CodeMap::confirm(uint64_t opcode, uint64_t target, Arrivals& arrivals) {
  const Instruction* source = covering(opcode);
  if (source == nullptr) {
    arrivals.unknown = true;
  } else if ((source->is_direct_jump() || source->flow == Flow::call) && source->target == target) {
    arrivals.branches.push_back(source);
  }
}

CodeMap::Arrivals CodeMap::arrivals_at(const Instruction& instruction) {
  const uint64_t target = instruction.address;
  if (far_targets_.empty()) scan_far_branches();
  Function& function = *decoded_function(target);
  if (!std::exchange(function.pinned, true)) pin_indirect_targets(function.instructions);
  Arrivals arrivals;
  arrivals.unknown = pinned_[target - code_start_] || function.extent.start == target;

  const elf::Segment& segment = *segment_at(target);
  const size_t offset = target - segment.address;
  // The operand of a short branch lies within 128 bytes, and holds the distance from its own end.
  const size_t first = offset < 129 ? 0 : offset - 129;
  const std::span near = segment.bytes.first(std::min(offset + 128, segment.bytes.size())).subspan(first);
  Lanes distances =
      static_cast<uint8_t>(offset - first - 1) - Lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const auto holds_distance = [&](Lanes /*opcode*/, Lanes operand) {
    return operand == std::exchange(distances, distances - uint8_t{sizeof(Lanes)});
  };
  for_each_pair(near, holds_distance, [&](size_t operand) {
    if (operand != 0 && operand < near.size() && is_short_branch(near[operand - 1]))
      confirm(segment.address + first + operand - 1, target, arrivals);
  });

  const auto wanted = static_cast<uint32_t>(target - code_start_);
  if (!far_targets_[wanted]) return arrivals;
  // Sorting costs as much as a hundred searches, and few modules need that many.
  constexpr size_t kSearchesBeforeSorting = 100;
  const auto by_target = [](const FarBranch& a, const FarBranch& b) { return a.target < b.target; };
  auto range = std::pair(far_branches_.begin(), far_branches_.end());
  if (++far_searches_ == kSearchesBeforeSorting) std::sort(range.first, range.second, by_target);
  if (far_searches_ >= kSearchesBeforeSorting)
    range = std::equal_range(range.first, range.second, FarBranch{wanted, 0}, by_target);
  for (auto branch = range.first; branch != range.second; ++branch) {
    if (branch->target == wanted) confirm(code_start_ + branch->opcode, target, arrivals);
  }
  return arrivals;
}

std::vector<uint64_t> CodeMap::find_bytes(const std::vector<elf::Segment>& segments, std::string_view bytes) {
  const auto first = static_cast<uint8_t>(bytes[0]);
  const auto second = static_cast<uint8_t>(bytes[1]);
  std::vector<uint64_t> found;
  for (const elf::Segment& segment : segments | kExecutable) {
    for_each_pair(
        segment.bytes, [&](Lanes before, Lanes byte) { return before == first && byte == second; },
        [&](size_t at) {
          if (bytes_in(segment.bytes).substr(at - 1).starts_with(bytes))
            found.push_back(segment.address + at - 1);
        });
  }
  return found;
}

}  // namespace stratrace::patcher
