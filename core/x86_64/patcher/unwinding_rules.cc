#include "patcher/unwinding_rules.h"

#include <dwarf.h>

#include <cstring>

#include "abi/machine.h"
#include "support/file.h"
#include "wire/control.h"

namespace stratrace::patcher {
namespace {

constexpr uint8_t kReturnAddressColumn = 16;
constexpr uint8_t kRelative = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
// libgcc tells frames apart by their CFA, and a trampoline may have pushed nothing. So its CFA is made up:
// this far above the original code's stack pointer.
constexpr uint8_t kCfaSkew = 4;

class RuleWriter {
 public:
  explicit RuleWriter(std::string& out) : out_(out) {}

  [[nodiscard]] uint32_t offset() const { return out_.size(); }
  void bytes(std::initializer_list<uint8_t> values) { out_.append(values.begin(), values.end()); }
  void word(uint32_t value) { out_ += bytes_of(value); }

  // A CIE or an FDE: its length, then what `body` writes.
  template <typename Body>
  void entry(Body body) {
    const uint32_t start = offset();
    word(0);
    body();
    out_.resize(wire::padded(out_.size()), DW_CFA_nop);
    const uint32_t length = offset() - start - sizeof length;
    std::memcpy(&out_[start], &length, sizeof length);
  }

  void advance(uint32_t distance) {
    if (distance < 64) return bytes({static_cast<uint8_t>(DW_CFA_advance_loc | distance)});
    bytes({DW_CFA_advance_loc4});
    word(distance);
  }

  void set_pushed(uint64_t pushed) {
    bytes({DW_CFA_def_cfa_offset});
    for (pushed += kCfaSkew; pushed >= 0x80; pushed >>= 7) bytes({static_cast<uint8_t>(pushed | 0x80)});
    bytes({static_cast<uint8_t>(pushed)});
  }

  // Returns the offset of the address.
  uint32_t set_original(uint64_t address) {
    bytes({DW_CFA_val_expression, kReturnAddressColumn, 1 + sizeof address, DW_OP_addr});
    out_ += bytes_of(address);
    return offset() - sizeof address;
  }

 private:
  std::string& out_;
};

}  // namespace

void append_unwinding_rules(std::span<const wire::Landmark> landmarks, std::string& trampolines,
                            std::vector<uint32_t>& addresses_in_module) {
  RuleWriter out(trampolines);
  const uint32_t start = out.offset();
  out.entry([&] {
    constexpr uint8_t kMinusOne = 0x7f;
    out.word(0);
    out.bytes({1, 'z', 'R', 'S', 0, 1, kMinusOne, kReturnAddressColumn, 1, kRelative});
    out.bytes({DW_CFA_def_cfa, machine::kDwarfStackPointer, kCfaSkew});
    out.bytes({DW_CFA_val_offset, machine::kDwarfStackPointer, kCfaSkew});
  });
  out.entry([&] {
    out.word(out.offset() - start);
    out.word(-out.offset());  // It covers everything before the rules.
    out.word(start);
    out.bytes({0});
    wire::Landmark last{};
    for (const wire::Landmark& next : landmarks) {
      if (next.original == last.original && next.pushed == last.pushed) continue;
      out.advance(next.address - last.address);
      if (next.pushed != last.pushed) out.set_pushed(next.pushed);
      if (next.original != last.original) addresses_in_module.push_back(out.set_original(next.original));
      last = next;
    }
  });
  out.word(0);

  constexpr size_t kIndexAt = offsetof(wire::TrampolinesHeader, unwinding_index);
  const decltype(wire::TrampolinesHeader::unwinding_index) index{{1, kRelative, DW_EH_PE_omit, DW_EH_PE_omit},
                                                                 static_cast<uint32_t>(start - kIndexAt - 4)};
  trampolines.replace(kIndexAt, sizeof index, bytes_of(index));
}

}  // namespace stratrace::patcher
