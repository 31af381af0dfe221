#include "patcher/instruction.h"

#include <Zydis/Zydis.h>

#include <array>
#include <cstring>
#include <vector>

namespace stratrace::patcher {
namespace {

constexpr uint8_t kStackPointer = 4;

const ZydisDecoder& decoder() {
  static const ZydisDecoder instance = [] {
    ZydisDecoder made;
    ZydisDecoderInit(&made, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&made, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return made;
  }();
  return instance;
}

bool has_sib(const ZydisDecodedInstruction& in) { return (in.attributes & ZYDIS_ATTRIB_HAS_SIB) != 0; }

// Relative branches are told by their opcodes.
std::optional<Flow> branch_flow(const ZydisDecodedInstruction& in) {
  if (in.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) return std::nullopt;
  if (in.opcode_map == ZYDIS_OPCODE_MAP_0F && (in.opcode & 0xf0) == 0x80) return Flow::conditional_jump;
  if (in.opcode_map != ZYDIS_OPCODE_MAP_DEFAULT) return std::nullopt;
  if ((in.opcode & 0xf0) == 0x70) return Flow::conditional_jump;
  if ((in.opcode & 0xfc) == 0xe0) return Flow::counted_jump;
  if (in.opcode == 0xe9 || in.opcode == 0xeb) return Flow::jump;
  if (in.opcode == 0xe8) return Flow::call;
  return std::nullopt;
}

Flow other_flow(const ZydisDecodedInstruction& in) {
  switch (in.mnemonic) {
    case ZYDIS_MNEMONIC_NOP: return Flow::nop;
    case ZYDIS_MNEMONIC_SYSCALL: return Flow::syscall;
    case ZYDIS_MNEMONIC_RET: return in.opcode == 0xc3 ? Flow::ret : Flow::trap;
    case ZYDIS_MNEMONIC_JMP: return Flow::indirect_jump;
    case ZYDIS_MNEMONIC_CALL: {
      // A moved call becomes a push and a jump, and the push would shift an operand based on rsp.
      const bool uses_stack =
          in.raw.rex.B == 0 && (has_sib(in) ? in.raw.sib.base : in.raw.modrm.rm) == kStackPointer;
      return in.raw.modrm.reg != 2 || uses_stack ? Flow::unmovable : Flow::indirect_call;
    }
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD2: return Flow::trap;
    case ZYDIS_MNEMONIC_XBEGIN: return Flow::unmovable;
    default: return Flow::plain;
  }
}

bool sets_stack_pointer(const ZydisDecodedInstruction& in) {
  if (in.mnemonic != ZYDIS_MNEMONIC_MOV || in.raw.rex.W == 0) return false;
  const auto& modrm = in.raw.modrm;
  return (in.opcode == 0x8b && modrm.reg == kStackPointer && in.raw.rex.R == 0) ||
         (in.opcode == 0x89 && modrm.mod == 3 && modrm.rm == kStackPointer && in.raw.rex.B == 0);
}

// What is common to all instructions that differ only in their displacement and immediates. It is one word,
// because decoding is a chain of cache misses.
struct Form {
  uint8_t size;
  Flow flow;
  uint8_t modrm_offset;
  uint8_t rip_offset;
  uint8_t head_size;  // The bytes that come before those.
  uint8_t target_offset;
  uint8_t target_size;
  bool target_is_relative : 1;
  bool takes_address : 1;
  bool sets_stack_pointer : 1;

  [[nodiscard]] Instruction at(uint64_t address, const uint8_t* bytes) const {
    int32_t value = 0;
    if (target_size == 1) value = int32_t{static_cast<int8_t>(bytes[target_offset])};
    if (target_size == sizeof value) std::memcpy(&value, bytes + target_offset, sizeof value);
    const uint64_t target = (target_is_relative ? address + size : 0) + value;
    return {address, target, bytes, size, flow, modrm_offset, rip_offset, takes_address, sets_stack_pointer};
  }
};

std::optional<Form> form_of(std::span<const uint8_t> bytes) {
  ZydisDecodedInstruction in;
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder(), nullptr, bytes.data(), bytes.size(), &in))) {
    return std::nullopt;
  }
  const std::optional<Flow> branch = branch_flow(in);
  Form form{.size = in.length,
            .flow = branch ? *branch : other_flow(in),
            .modrm_offset = in.raw.modrm.offset,
            .head_size = in.length,
            .takes_address = in.mnemonic == ZYDIS_MNEMONIC_LEA,
            .sets_stack_pointer = sets_stack_pointer(in)};
  // 3DNow! has its opcode last.
  if (in.encoding != ZYDIS_INSTRUCTION_ENCODING_3DNOW) {
    if (in.raw.imm[0].size != 0) form.head_size = in.raw.imm[0].offset;
    if (in.raw.disp.size != 0) form.head_size = in.raw.disp.offset;
  }
  const auto take_target = [&](const auto& field, bool relative) {
    form.target_offset = field.offset;
    form.target_size = field.size / 8;
    form.target_is_relative = relative;
  };
  const bool has_memory = (in.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0 && in.raw.modrm.mod == 0;
  if (branch) {
    take_target(in.raw.imm[0], true);
  } else if (has_memory && in.raw.modrm.rm == 5) {
    form.rip_offset = in.raw.disp.offset;
    take_target(in.raw.disp, true);
  } else if (has_memory && has_sib(in) && in.raw.sib.base == 5 && in.raw.sib.scale == 3) {
    take_target(in.raw.disp, false);  // table(,%reg,8)
  }
  return form;
}

// A trie of the heads seen so far, none of which can begin another. Compilers use few forms, and finding one
// here takes a fraction of the time that decoding does.
class KnownForms {
 public:
  [[nodiscard]] const Form* find(std::span<const uint8_t> bytes) const {
    Link link = 0;
    for (const uint8_t byte : bytes) {
      link = nodes_[link][byte];
      if (link <= 0) break;
    }
    return link < 0 && forms_[~link].size <= bytes.size() ? &forms_[~link] : nullptr;
  }

  void add(const Form& form, std::span<const uint8_t> bytes) {
    if (nodes_.size() + form.head_size > kMaxNodes || forms_.size() == kMaxForms) return;
    Link node = 0;
    for (const uint8_t byte : bytes.first(form.head_size - 1)) {
      if (nodes_[node][byte] == 0) {
        nodes_[node][byte] = static_cast<Link>(nodes_.size());
        nodes_.emplace_back();
      }
      node = nodes_[node][byte];
    }
    nodes_[node][bytes[form.head_size - 1]] = static_cast<Link>(~forms_.size());
    forms_.push_back(form);
  }

 private:
  using Link = int16_t;  // A node's index, the complement of a form's, or 0 for neither.
  static constexpr size_t kMaxNodes = 4096;
  static constexpr size_t kMaxForms = INT16_MAX;

  std::vector<std::array<Link, 256>> nodes_{1};
  std::vector<Form> forms_;
};

}  // namespace

std::optional<Instruction> decode(uint64_t address, std::span<const uint8_t> bytes) {
  thread_local KnownForms known;
  if (const Form* form = known.find(bytes)) return form->at(address, bytes.data());
  const std::optional<Form> form = form_of(bytes);
  if (!form) return std::nullopt;
  known.add(*form, bytes);
  return form->at(address, bytes.data());
}

}  // namespace stratrace::patcher
