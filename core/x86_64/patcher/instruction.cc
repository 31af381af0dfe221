#include "patcher/instruction.h"

#include <Zydis/Zydis.h>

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

}  // namespace

std::optional<Instruction> decode(uint64_t address, std::span<const uint8_t> bytes) {
  ZydisDecodedInstruction in;
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder(), nullptr, bytes.data(), bytes.size(), &in))) {
    return std::nullopt;
  }
  const std::optional<Flow> branch = branch_flow(in);
  Instruction out{address,
                  0,
                  bytes.data(),
                  in.length,
                  branch ? *branch : other_flow(in),
                  in.raw.modrm.offset,
                  0,
                  in.mnemonic == ZYDIS_MNEMONIC_LEA,
                  sets_stack_pointer(in)};
  const bool has_memory = (in.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0 && in.raw.modrm.mod == 0;
  if (branch) {
    out.target = out.end() + in.raw.imm[0].value.s;
  } else if (has_memory && in.raw.modrm.rm == 5) {
    out.rip_offset = in.raw.disp.offset;
    out.target = out.end() + in.raw.disp.value;
  } else if (has_memory && has_sib(in) && in.raw.sib.base == 5 && in.raw.sib.scale == 3) {
    out.target = in.raw.disp.value;  // table(,%reg,8)
  }
  return out;
}

}  // namespace stratrace::patcher
