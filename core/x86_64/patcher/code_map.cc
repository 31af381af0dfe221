#include "patcher/code_map.h"

#include <algorithm>
#include <cstring>

namespace stratrace::patcher {
namespace {

template <typename T>
T load(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

bool is_short_branch(uint8_t opcode) { return opcode == 0xeb || (opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0; }

}  // namespace

CodeMap::CodeMap(std::vector<elf::Segment> segments, std::vector<elf::Extent> functions)
    : segments_(std::move(segments)) {
  std::sort(functions.begin(), functions.end(), [](const auto& a, const auto& b) { return a.start < b.start; });
  // A function with a second entry is split there; the second part runs on to the end of the whole.
  uint64_t furthest = 0;
  for (const elf::Extent& extent : functions) {
    const elf::Segment* segment = segment_at(extent.start);
    if (segment == nullptr || !segment->executable) continue;
    furthest = std::max(furthest, extent.end);
    if (functions_.empty() || functions_.back().extent.start != extent.start) functions_.emplace_back();
    functions_.back().extent = {extent.start, furthest};
  }
  scan_far_branches();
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

Instructions CodeMap::function_at(uint64_t address) {
  const auto next = std::upper_bound(functions_.begin(), functions_.end(), address,
                                     [](uint64_t a, const Function& function) { return a < function.extent.start; });
  if (next == functions_.begin()) return {};
  Function& function = next[-1];
  if (!function.decoded) decode_function(function, next == functions_.end() ? ~uint64_t{0} : next->extent.start);
  return function.instructions;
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
  pin_indirect_targets(function);
}

// A table's length is not known, so entries are taken for as long as they point into the function.
void CodeMap::pin_indirect_targets(const Function& function) {
  const Instructions instructions = function.instructions;
  const auto jumps = [](const Instruction& in) { return in.flow == Flow::indirect_jump; };
  if (std::none_of(instructions.begin(), instructions.end(), jumps)) return;
  const auto pin = [&](uint64_t target) {
    if (target > instructions.front().address && target < instructions.back().end()) pinned_.insert(target);
    const elf::Segment* segment = segment_at(target);
    return segment != nullptr && segment->executable;
  };
  for (const Instruction& in : instructions) {
    if (in.target == 0 || in.is_direct_jump() || in.is_call()) continue;
    const bool relative = in.takes_address && in.rip_offset != 0;
    if (relative) pin(in.target);
    const std::span<const uint8_t> table = bytes_from(in.target);
    for (size_t at = 0; relative && at + 4 <= table.size() && pin(in.target + load<int32_t>(&table[at]));) at += 4;
    for (size_t at = 0; at + 8 <= table.size() && pin(load<uint64_t>(&table[at]));) at += 8;
  }
}

void CodeMap::scan_far_branches() {
  uint64_t code_end = 0;
  for (const elf::Segment& segment : segments_) {
    if (!segment.executable) continue;
    code_start_ = std::min(code_start_, segment.address);
    code_end = std::max(code_end, segment.address + segment.bytes.size());
  }
  // No 32-bit displacement could span more.
  if (code_end <= code_start_ || code_end - code_start_ > uint64_t{1} << 31) {
    functions_.clear();
    return;
  }
  far_targets_.resize(code_end - code_start_);
  for (const elf::Segment& segment : segments_) {
    const uint8_t* bytes = segment.bytes.data();
    for (size_t at = 0; segment.executable && at + 5 <= segment.bytes.size(); ++at) {
      const bool branch = (bytes[at] & 0xfe) == 0xe8 || ((bytes[at] & 0xf0) == 0x80 && at != 0 && bytes[at - 1] == 0x0f);
      if (!branch) continue;
      const uint64_t target = segment.address + at + 5 + load<int32_t>(bytes + at + 1);
      if (target - code_start_ >= far_targets_.size()) continue;
      far_targets_[target - code_start_] = true;
      far_branches_.push_back({target, segment.address + at});
    }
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
  Arrivals arrivals;
  arrivals.unknown = pinned_.contains(target) || function_at(target).front().address == target;

  const elf::Segment& segment = *segment_at(target);
  const size_t offset = target - segment.address;
  const size_t last = std::min(offset + 126, segment.bytes.size() - 2);
  for (size_t at = offset < 129 ? 0 : offset - 129; at <= last && segment.bytes.size() >= 2; ++at) {
    if (at + 2 + static_cast<int8_t>(segment.bytes[at + 1]) == offset && is_short_branch(segment.bytes[at])) {
      confirm(segment.address + at, target, arrivals);
    }
  }

  if (!far_targets_[target - code_start_]) return arrivals;
  const auto by_target = [](const FarBranch& a, const FarBranch& b) { return a.target < b.target; };
  if (!std::exchange(far_branches_sorted_, true)) std::sort(far_branches_.begin(), far_branches_.end(), by_target);
  const auto [first, end] = std::equal_range(far_branches_.begin(), far_branches_.end(), FarBranch{target, 0}, by_target);
  for (auto branch = first; branch != end; ++branch) confirm(branch->opcode, target, arrivals);
  return arrivals;
}

std::vector<uint64_t> CodeMap::find_bytes(const std::vector<elf::Segment>& segments, std::string_view bytes) {
  std::vector<uint64_t> found;
  for (const elf::Segment& segment : segments) {
    const uint8_t* const end = segment.bytes.data() + segment.bytes.size();
    for (const uint8_t* at = segment.bytes.data(); segment.executable; ++at) {
      at = static_cast<const uint8_t*>(memmem(at, end - at, bytes.data(), bytes.size()));
      if (at == nullptr) break;
      found.push_back(segment.address + (at - segment.bytes.data()));
    }
  }
  return found;
}

}  // namespace stratrace::patcher
