// A module's patches and trampolines, ready to be placed in each process that loads the module.
#pragma once

#include <string>
#include <vector>

#include "wire/control.h"

namespace stratrace::patcher {

struct Placement {
  uint64_t load_bias = 0;
  uint64_t trampolines = 0;
  wire::Gates gates{};
  std::vector<uint64_t> wrappers;
  bool with_landmarks = false;
};

struct Assembly {
  std::vector<wire::Patch> patches;  // In order of address.
  std::string trampolines;
  std::vector<wire::Landmark> landmarks;  // Likewise, if they were asked for.
};

struct Relocatable {
  // As if the module and the trampolines both lay at address 0, and the offsets of what changes when they do
  // not.
  Assembly unplaced;
  std::vector<uint32_t> displacements_to_module;
  std::vector<uint32_t> addresses_in_module;
  std::vector<uint32_t> addresses_in_trampolines;
  std::vector<uint32_t> wrapper_numbers;
  uint64_t hash = 0;  // Of the trampolines, if a later attach may use them again.

  [[nodiscard]] Assembly place(const Placement& placement) const;
  // Equal for placements that give the same trampolines, wherever those lie.
  [[nodiscard]] uint64_t fingerprint(const Placement& placement) const;
};

}  // namespace stratrace::patcher
