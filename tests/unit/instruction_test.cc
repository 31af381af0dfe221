// The decoder remembers the forms that it has seen. What it has seen must never change an answer.
#include <Zydis/Zydis.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <gnu/libc-version.h>

#include <catch2/catch.hpp>
#include <future>
#include <random>

#include "elf/elf_file.h"
#include "patcher/instruction.h"

namespace {

using namespace stratrace;

// The size and the rip-relative address, by Zydis's full decoder.
std::pair<size_t, std::optional<uint64_t>> fully_decoded(uint64_t address, std::span<const uint8_t> bytes) {
  ZydisDisassembledInstruction in;
  if (!ZYAN_SUCCESS(
          ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, address, bytes.data(), bytes.size(), &in)))
    return {};
  for (const ZydisDecodedOperand& operand : std::span(in.operands, in.info.operand_count_visible)) {
    const bool branch = operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand.imm.is_relative != 0 &&
                        in.info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
                        in.info.mnemonic != ZYDIS_MNEMONIC_XBEGIN;
    ZyanU64 target = 0;
    if ((branch || (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RIP)) &&
        ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&in.info, &operand, address, &target))) {
      return {in.info.length, target};
    }
  }
  return {in.info.length, std::nullopt};
}

// Decodes at every offset, on a new thread, which starts with no forms. Returns the first that differs, in
// hex.
std::string disagreement(std::span<const uint8_t> code) {
  return std::async(std::launch::async,
                    [code] {
                      for (size_t at = 0; at < code.size(); ++at) {
                        const uint64_t address = 0x100000000 + at;
                        const auto [size, target] = fully_decoded(address, code.subspan(at));
                        const std::optional<patcher::Instruction> ours =
                            patcher::decode(address, code.subspan(at));
                        const bool agrees = !ours ? size == 0
                                                  : ours->size == size && ours->address == address &&
                                                        ours->bytes == &code[at] &&
                                                        ours->target == target.value_or(ours->target) &&
                                                        !patcher::decode(address, code.subspan(at, size - 1));
                        if (!agrees)
                          return fmt::format(
                              "{:02x}",
                              fmt::join(code.subspan(at).first(std::min<size_t>(15, code.size() - at)), " "));
                      }
                      return std::string("none");
                    })
      .get();
}

}  // namespace

TEST_CASE("libc's code decodes as Zydis decodes it") {
  Dl_info libc{};
  REQUIRE(dladdr(gnu_get_libc_version(), &libc) != 0);
  const elf::ElfFile file(File::open_for_reading(libc.dli_fname));
  const std::vector<elf::Segment>& segments = file.segments();
  const auto code = std::ranges::find_if(segments, &elf::Segment::executable);
  REQUIRE(code != segments.end());
  CHECK(disagreement(code->bytes) == "none");
}

TEST_CASE("random bytes, with more forms than are kept, decode as Zydis decodes them") {
  std::mt19937 random(GENERATE(1U, 2U));
  std::vector<uint8_t> code(500'000);
  std::ranges::generate(code, random);
  CHECK(disagreement(code) == "none");
}
