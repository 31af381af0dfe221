#include "agent/captures.h"

#include <algorithm>

#include "agent/inline_source.h"
#include "agent/ring.h"

namespace stratrace::agent {
namespace {

using wire::Operand;
using Arguments = Registers::Arguments;

// A call whose return has copies to make. There is no shadow stack, so it is found again by its return slot.
// An entry that is lost or torn leads to a copy that is missing or unused, and to nothing worse.
struct OpenCall {
  std::atomic<const uint64_t*> return_slot;
  uint64_t return_address;
  uint32_t lists;
  Arguments arguments;
};

constexpr size_t kWays = 16;
constexpr unsigned kSetBits = 11;
constinit OpenCall open_calls[1 << kSetBits][kWays]{};

std::span<OpenCall> ways_for(const uint64_t* return_slot) {
  // One multiplication would leave the evenly spaced frames of a recursion in a few sets.
  constexpr uint64_t kFactor = 0x9e3779b97f4a7c15;
  const uint64_t mixed = (sys::word(return_slot) ^ *return_slot << 20) * kFactor;
  return open_calls[(mixed ^ mixed >> 32) * kFactor >> (64 - kSetBits)];
}

OpenCall* find_call(const uint64_t* return_slot) {
  for (OpenCall& call : ways_for(return_slot)) {
    if (call.return_slot == return_slot && call.return_address == *return_slot) return &call;
  }
  return nullptr;
}

OpenCall& room_for_call(const uint64_t* return_slot) {
  if (OpenCall* abandoned = find_call(return_slot)) return *abandoned;
  const std::span<OpenCall> ways = ways_for(return_slot);
  for (OpenCall& call : ways) {
    if (const uint64_t* none = nullptr; call.return_slot.compare_exchange_strong(none, return_slot))
      return call;
  }
  return ways[sys::word(return_slot) / sizeof(uint64_t) % kWays];
}

uint64_t word_at(uint64_t address) {
  uint64_t word = 0;
  return read_safely(&word, address, sizeof word) == sizeof word ? word : 0;
}

class Copier {
 public:
  Copier(const Arguments& now, const Arguments& given, const uint64_t* return_slot, bool at_return)
      : now_(now), given_(given), slot_(sys::word(return_slot)), at_return_(at_return) {}

  // Returns whether any of the lists is for the call's other end.
  bool copy(uint32_t lists) {
    bool for_other_end = false;
    for (; lists != 0; lists &= lists - 1) {
      const wire::CopyList& list = process.settings.copy_lists[__builtin_ctz(lists) % wire::kMaxCopyLists];
      for_other_end |= list.at_return != at_return_;
      for (size_t index = 0; index < list.count && list.at_return == at_return_; ++index) {
        addresses_[index] = value_of(list.rules[index].address);
        report(addresses_[index], list.rules[index]);
      }
    }
    return for_other_end;
  }

 private:
  [[nodiscard]] uint64_t value_of(const Operand& operand) const {
    constexpr size_t kInRegisters = std::size(Arguments().words);
    const size_t index = operand.index;
    switch (operand.base) {
      case Operand::Base::argument:
        return operand.plus + (index < kInRegisters
                                   ? now_.words[index]
                                   : word_at(slot_ + (index + 1 - kInRegisters) * sizeof(uint64_t)));
      case Operand::Base::entry_argument: return operand.plus + given_.words[index % kInRegisters];
      case Operand::Base::copied:
        return operand.plus + word_at(addresses_[index % wire::kMaxCopies] + operand.at);
      case Operand::Base::stack: return operand.plus + slot_;
      default: return operand.plus;
    }
  }

  void report(uint64_t address, const wire::CopyRule& rule) {
    if (address < wire::kPageSize) return;
    const size_t size = std::min<uint64_t>(value_of(rule.size), wire::kMaxCopySize);
    uint64_t words[] = {slot_ | (at_return_ ? 1 : 0), address, 0, count_++};
    SlowRecord record(wire::Kind::mark, wire::id(wire::Mark::memory), words);
    if (!record) return;
    const Reading reading = read_available(record.room().data(), address, size, rule.is_string);
    words[2] = reading.faulted ? 1 : 0;
    record.grow(reading.size);
  }

  const Arguments& now_;
  const Arguments& given_;
  uint64_t slot_;
  bool at_return_;
  uint64_t count_ = 0;
  uint64_t addresses_[wire::kMaxCopies] = {};
};

}  // namespace

void copy_at_entry(uint32_t lists, const Registers& registers, const uint64_t* return_slot) {
  if (!reporting()) return;
  const Arguments arguments = registers.call_arguments();
  if (!Copier(arguments, arguments, return_slot, false).copy(lists)) return;
  OpenCall& call = room_for_call(return_slot);
  call.return_slot = return_slot;
  call.return_address = *return_slot;
  call.lists = lists;
  call.arguments = arguments;
}

void copy_at_return(const Registers& registers, const uint64_t* return_slot) {
  OpenCall* call = find_call(return_slot);
  if (call == nullptr) return;
  const Arguments given = call->arguments;
  const uint32_t lists = call->lists;
  call->return_slot = nullptr;
  if (reporting())
    Copier({{0, static_cast<uint64_t>(registers.value())}}, given, return_slot, true).copy(lists);
}

void report_identity(bool is_news) {
  static constinit std::atomic<uint64_t> reported[3]{};
  if (!process.settings.context.identity) return;
  uint64_t words[std::size(reported)];
  size_t index = 0;
  for (const long call : {SYS_getuid, SYS_getgid, SYS_getppid}) {
    words[index] = sys::own(call);
    is_news |= reported[index].exchange(words[index]) != words[index];
    ++index;
  }
  if (is_news) SlowRecord(wire::Kind::mark, wire::id(wire::Mark::identity), words);
}

}  // namespace stratrace::agent
