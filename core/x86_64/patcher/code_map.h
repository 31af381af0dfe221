// A module's code: its instructions, and every way that control can arrive at one.
//
// Decoding a large module whole would take most of the start-up budget. So functions are decoded only when
// asked about, and branches are found by their opcode bytes and then confirmed by decoding.
#pragma once

#include <string_view>
#include <vector>

#include "elf/elf_file.h"
#include "patcher/instruction.h"

namespace stratrace::patcher {

using Instructions = std::span<const Instruction>;

class CodeMap {
 public:
  // `functions` may overlap, and may be empty where the size is unknown.
  CodeMap(std::vector<elf::Segment> segments, std::vector<elf::Extent> functions);

  // The instructions of the function that holds `address`, then its padding.
  Instructions function_at(uint64_t address);
  // Where that function starts, or 0, without decoding it.
  uint64_t function_start(uint64_t address);
  // The instruction that covers `address`, if that is known to be code.
  const Instruction* covering(uint64_t address);

  struct Arrivals {
    std::vector<const Instruction*> branches;
    bool unknown = false;  // Control may also come in a way that cannot be redirected.
    [[nodiscard]] bool none() const { return !unknown && branches.empty(); }
  };
  // How control can arrive at `instruction`, other than by falling into it.
  Arrivals arrivals_at(const Instruction& instruction);

  // Where these bytes, of which there are two or more, occur in the code.
  [[nodiscard]] static std::vector<uint64_t> find_bytes(const std::vector<elf::Segment>& segments,
                                                        std::string_view bytes);
  [[nodiscard]] const std::vector<elf::Segment>& segments() const { return segments_; }
  [[nodiscard]] std::span<const uint8_t> bytes_from(uint64_t address) const;

 private:
  struct Function {
    elf::Extent extent;
    bool decoded = false;
    bool pinned = false;
    std::vector<Instruction> instructions;
  };
  struct FarBranch {  // Offsets from the start of the code.
    uint32_t target;
    uint32_t opcode;
  };

  [[nodiscard]] const elf::Segment* segment_at(uint64_t address) const;
  std::vector<Function>::iterator function_after(uint64_t address);
  Function* decoded_function(uint64_t address);
  void decode_function(Function& function, uint64_t limit);
  void pin_indirect_targets(Instructions instructions);
  void scan_far_branches();
  void confirm(uint64_t opcode, uint64_t target, Arrivals& arrivals);

  std::vector<elf::Segment> segments_;
  std::vector<Function> functions_;
  uint64_t code_start_ = ~uint64_t{0};
  uint64_t code_end_ = 0;
  std::vector<bool> pinned_;  // From the start: targets of jump tables, and labels whose address is taken.

  // Every place that looks like a 32-bit branch into the code.
  std::vector<FarBranch> far_branches_;
  size_t far_searches_ = 0;
  std::vector<bool> far_targets_;
};

}  // namespace stratrace::patcher
