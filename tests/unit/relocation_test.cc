// Random functions must compute the same once their instructions have been moved into trampolines.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <catch2/catch.hpp>
#include <cstring>
#include <random>

#include "patcher/patch_set.h"

namespace {

using namespace stratrace;
using patcher::Action;

constexpr size_t kData = 0x4000;
constexpr size_t kTrampolines = 0x5000;
constexpr size_t kSize = 0x10000;
constexpr size_t kCallee = kData - 0x100;
constexpr size_t kGate = kData - 0x80;
constexpr size_t kHits = kData + 8;
constexpr size_t kMarks = kData + 16;
constexpr size_t kCalleeAddress = kData + 24;

// It mixes rax, rdx and rdi. Branches go forwards, or backwards in a loop that rcx counts down. Each marked
// instruction follows one that counts in r9 how often it is reached.
class Program {
 public:
  Program(unsigned seed, size_t start) : random_(seed), code_(start, '\xcc') {
    put({0x48, 0x89, 0xf8, 0x31, 0xd2, 0x45, 0x31, 0xc9});  // mov %rdi, %rax; xor %edx, %edx; xor %r9d, %r9d
    for (int i = 0; i < 12; ++i) block(2);
    put_relative({0x4c, 0x89, 0x0d}, kMarks);  // mov %r9, marks
    put({0x48, 0x01, 0xd0, 0xc3});             // add %rdx, %rax; ret
    extent = {start, code_.size()};
    code_.resize(kCallee, '\xcc');
    put({0x48, 0x6b, 0xc0, 0x07, 0xc3});  // imul $7, %rax, %rax; ret
    code_.resize(kGate, '\xcc');
    // Counts the hooks whose argument is 1. pushf; cmpb $1, 17(%rsp); jne 1f; incq hits; 1: popf; ret
    put({0x9c, 0x80, 0x7c, 0x24, 0x11, 0x01, 0x75, 0x07});
    put_relative({0x48, 0xff, 0x05}, kHits);
    put({0x9d, 0xc3});
  }

  [[nodiscard]] std::span<const uint8_t> bytes() const {
    return {reinterpret_cast<const uint8_t*>(code_.data()), code_.size()};
  }

  elf::Extent extent{};
  patcher::Actions actions;

 private:
  void put(std::initializer_list<uint8_t> bytes) { code_.append(bytes.begin(), bytes.end()); }
  void put_relative(std::initializer_list<uint8_t> opcode, size_t target, size_t trailing = 0) {
    put(opcode);
    code_.append(bytes_of(static_cast<int32_t>(target - code_.size() - 4 - trailing)));
  }

  void maybe_hook() {
    const unsigned choice = random_() % 8;
    if (choice == 0) put({0x4d, 0x8d, 0x49, 0x01});  // lea 1(%r9), %r9
    if (choice <= 1) actions[code_.size()] = {Action::hook(wire::Hook::script_start, choice == 0 ? 1 : 0)};
  }

  void instruction() {
    maybe_hook();
    switch (random_() % 9) {
      case 0: return put({0x92});                                 // xchg %eax, %edx
      case 1: return put({0x11, 0xfa});                           // adc %edi, %edx
      case 2: return put({0x48, 0xc1, 0xc0, 0x05});               // rol $5, %rax
      case 3: return put({0xf5});                                 // cmc
      case 4: return put_relative({0x48, 0x03, 0x05}, kData);     // add data, %rax
      case 5: return put_relative({0xe8}, kCallee);               // call
      case 6: return put_relative({0xff, 0x15}, kCalleeAddress);  // call *
      case 7:
        put_relative({0x80, 0x3d}, kData, 1);  // cmpb $9, data
        return put({0x09});
      default: return put({0x48, 0x29, 0xd0});  // sub %rdx, %rax
    }
  }

  void block(int depth) {
    for (unsigned count = 1 + random_() % 3; count != 0; --count) instruction();
    const unsigned shape = depth == 0 ? 3 : random_() % 4;
    if (shape == 0 && depth == 2) {
      put({0xb9, 0x03, 0, 0, 0});  // mov $3, %ecx
      const size_t top = code_.size();
      block(0);
      maybe_hook();
      put({0xe2, static_cast<uint8_t>(top - code_.size() - 2)});  // loop
    } else if (shape == 1 || shape == 2) {
      put({0x39, 0xd0});  // cmp %edx, %eax
      maybe_hook();
      const auto condition = static_cast<uint8_t>(random_() % 16);
      shape == 1 ? put({static_cast<uint8_t>(0x70 | condition), 0})
                 : put({0x0f, static_cast<uint8_t>(0x80 | condition), 0, 0, 0, 0});
      const size_t from = code_.size();
      block(shape == 1 ? 0 : depth - 1);
      const auto distance = static_cast<int32_t>(code_.size() - from);
      std::memcpy(&code_[from - (shape == 1 ? 1 : 4)], &distance, shape == 1 ? 1 : 4);
    }
  }

  std::mt19937 random_;
  std::string code_;
};

}  // namespace

// The undefined-behaviour sanitiser would look for a signature before the function.
__attribute__((no_sanitize("undefined"))) static uint64_t call(const char* code, uint64_t argument) {
  return reinterpret_cast<uint64_t (*)(uint64_t)>(const_cast<char*>(code))(argument);
}

TEST_CASE("moved code computes the same, and each hook fires once each time") {
  const bool live = GENERATE(false, true);
  const Mapping memory(-1, 0, kSize, PROT_READ | PROT_WRITE | PROT_EXEC);
  const auto base = reinterpret_cast<uint64_t>(memory.as<char>());
  const auto word = [&](size_t offset) -> uint64_t& { return memory.as<uint64_t>()[offset / 8]; };
  size_t hits = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(live, seed);
    const Program program(seed, 0xe00 + seed);  // Some cross a page.
    const char* entry = memory.as<char>() + program.extent.start;
    std::ranges::copy(program.bytes(), memory.as<uint8_t>());
    word(kData) = seed;
    word(kCalleeAddress) = base + kCallee;
    std::array<uint64_t, 8> expected{};
    for (uint64_t input = 0; input < 8; ++input) expected[input] = call(entry, input * 0x9e3779b97f4a7c15);

    patcher::CodeMap code({{0, program.bytes(), true}}, {program.extent});
    const patcher::PatchSet set(code, program.actions, {}, live);
    const patcher::Assembly assembly =
        set.relocatable().place({base, base + kTrampolines, {.hook = base + kGate}});
    std::ranges::copy(assembly.trampolines, memory.as<char>() + kTrampolines);
    for (const wire::Patch& patch : assembly.patches) {
      REQUIRE((!live || (patch.size == 5 && patch.address % 4096 <= 4096 - 5)));
      std::memcpy(reinterpret_cast<char*>(patch.address), patch.replacement, patch.size);
    }
    const bool all_counted = std::ranges::none_of(
        set.refused(), [](const auto& entry) { return entry.second[0].value >> 8 == 1; });
    for (uint64_t input = 0; input < 8; ++input) {
      word(kHits) = 0;
      REQUIRE(call(entry, input * 0x9e3779b97f4a7c15) == expected[input]);
      REQUIRE((!all_counted || word(kHits) == word(kMarks)));
      hits += all_counted ? word(kHits) : 0;
    }
  }
  CHECK(hits > 5000);
}
