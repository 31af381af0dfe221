#include "patcher/code_map.h"

#include <catch2/catch.hpp>

TEST_CASE("a short branch is found at every distance, up to either end of the code") {
  constexpr uint64_t kStart = 0x1000;
  constexpr int kSize = 330;
  for (int source = 0; source + 2 <= kSize; ++source) {
    for (int target = std::max(source - 126, 0); target <= std::min(source + 129, kSize - 1); ++target) {
      if (target == source + 1) continue;
      std::vector<uint8_t> bytes(kSize, 0x50);  // push %rax
      bytes[source] = 0x74;                     // je
      bytes[source + 1] = static_cast<uint8_t>(target - source - 2);
      stratrace::patcher::CodeMap code({{kStart, bytes, true, false}}, {{kStart, kStart + kSize}});
      const auto branches = code.arrivals_at(*code.covering(kStart + target)).branches;
      CAPTURE(source, target);
      REQUIRE(branches.size() == 1);
      REQUIRE(branches[0]->address == kStart + source);
    }
  }
}
