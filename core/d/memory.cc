#include "d/memory.h"

#include <algorithm>
#include <cstring>

namespace stratrace::d {
namespace {

// No process has such an address.
constexpr uint64_t kLasting = uint64_t{1} << 60;
constexpr unsigned kLastingShift = 16;

constexpr uint64_t kFirstPage = 4096;
constexpr uint64_t kEndOfUserSpace = uint64_t{1} << 56;

Fault fault_after(const Snapshot& snapshot) {
  return {snapshot.next == Snapshot::Next::unreadable ? Fault::bad_address : Fault::not_captured,
          snapshot.address + snapshot.bytes.size()};
}

}  // namespace

char* Memory::take(uint64_t size) {
  if (size > kScratchSize - used_) throw Fault{Fault::no_scratch};
  return scratch_.as<char>() + std::exchange(used_, (used_ + size + 7) & ~uint64_t{7});
}

uint64_t Memory::keep_whole(std::string_view text) {
  char* const copy = take(text.size() + 1);
  *std::copy(text.begin(), text.end(), copy) = '\0';
  return reinterpret_cast<uint64_t>(copy);
}

uint64_t Memory::allocate(uint64_t size) {
  char* const bytes = take(size);
  std::memset(bytes, 0, size);
  return start_ + (bytes - scratch_.as<char>());
}

char* Memory::at(uint64_t pointer, uint64_t size, bool to_overwrite) {
  const uint64_t offset = pointer - start_;
  if (offset > used_ || size > used_ - offset) throw Fault{Fault::bad_address, pointer};
  for (Hole& hole : holes_) {
    if (offset >= hole.end || offset + size <= hole.start || hole.start >= hole.end) continue;
    if (!to_overwrite) throw hole.fault;
    if (offset <= hole.start) hole.start = offset + size;
  }
  return scratch_.as<char>() + offset;
}

uint64_t Memory::string_at(uint64_t pointer) {
  const uint64_t offset = pointer - start_;
  if (offset > used_) return copy_string(pointer, longest_);
  const char* text = scratch_.as<char>() + offset;
  const size_t length = strnlen(text, std::min(longest_, used_ - offset));
  at(pointer, std::min({length + 1, longest_, used_ - offset}));
  return keep({text, length});
}

uint64_t Memory::make_lasting(std::string_view text) {
  text = text.substr(0, std::min<size_t>(text.find('\0'), (1 << kLastingShift) - 1));
  if (const auto known = lasting_addresses_.find(text); known != lasting_addresses_.end())
    return known->second;
  const uint64_t address = kLasting + (lasting_.size() << kLastingShift);
  return lasting_addresses_[lasting_.emplace_back(text)] = address;
}

// What is known of the memory from `address` on.
Snapshot Memory::find(uint64_t address) const {
  using enum Snapshot::Next;
  Snapshot best{address, {}, address < kFirstPage || address >= kEndOfUserSpace ? unreadable : not_captured};
  const auto consider = [&](const Snapshot& snapshot) {
    const uint64_t offset = address - snapshot.address;
    if (offset > snapshot.bytes.size()) return;
    const std::string_view rest = snapshot.bytes.substr(offset);
    if (rest.size() > best.bytes.size() ||
        (rest.size() == best.bytes.size() && snapshot.next != not_captured))
      best = {address, rest, snapshot.next};
  };
  if (const uint64_t index = (address - kLasting) >> kLastingShift; index < lasting_.size())
    consider({kLasting + (index << kLastingShift), lasting_[index], nul});
  for (const Snapshot& snapshot : snapshots_) consider(snapshot);
  return best;
}

uint64_t Memory::copy_in(uint64_t address, uint64_t size) {
  const Snapshot found = find(address);
  const uint64_t known = found.bytes.size() + (found.next == Snapshot::Next::nul ? 1 : 0);
  if (size > known && (known == 0 || found.next == Snapshot::Next::unreadable)) throw fault_after(found);
  if (size >= kScratchSize) throw Fault{Fault::no_scratch};
  // The extra NUL lets stringof() take a buffer that has none.
  const uint64_t pointer = allocate(size + 1);
  found.bytes.copy(at(pointer, size), size);
  if (size > known) holes_.push_back({pointer - start_ + known, pointer - start_ + size, fault_after(found)});
  return pointer;
}

uint64_t Memory::copy_string(uint64_t address, uint64_t limit) {
  limit = std::min(limit, longest_);
  if (const uint64_t index = (address - kLasting) >> kLastingShift;
      index < lasting_.size() && address % (1 << kLastingShift) == 0 && limit == longest_) {
    return lend(lasting_[index]);
  }
  const Snapshot found = find(address);
  const size_t length = std::min(found.bytes.find('\0'), limit);
  if (length > found.bytes.size() && found.next != Snapshot::Next::nul) throw fault_after(found);
  return keep(found.bytes.substr(0, length));
}

}  // namespace stratrace::d
