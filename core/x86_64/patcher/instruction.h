// What the patcher needs to know about one instruction.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace stratrace::patcher {

enum class Flow : uint8_t {
  plain,
  nop,
  padding,  // A nop or int3 that nothing falls into.
  syscall,
  jump,
  conditional_jump,
  counted_jump,  // loop and jrcxz, which have only a short form.
  call,
  indirect_jump,
  indirect_call,
  ret,
  trap,
  unmovable,
};

struct Instruction {
  uint64_t address;
  uint64_t target;  // Of a direct branch or a rip-relative operand; otherwise a jump table's address, or 0.
  const uint8_t* bytes;
  uint8_t size;
  Flow flow;
  uint8_t modrm_offset;
  uint8_t rip_offset;  // Where a rip-relative displacement lies, or 0.
  bool takes_address : 1;
  bool sets_stack_pointer : 1;  // By a move.

  [[nodiscard]] uint64_t end() const { return address + size; }
  [[nodiscard]] bool is_direct_jump() const {
    return flow == Flow::jump || flow == Flow::conditional_jump || flow == Flow::counted_jump;
  }
  [[nodiscard]] bool is_call() const { return flow == Flow::call || flow == Flow::indirect_call; }
  [[nodiscard]] bool falls_through() const {
    return flow != Flow::jump && flow != Flow::indirect_jump && flow != Flow::ret && flow != Flow::trap &&
           flow != Flow::padding;
  }
};

std::optional<Instruction> decode(uint64_t address, std::span<const uint8_t> bytes);

}  // namespace stratrace::patcher
