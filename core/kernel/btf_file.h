// The running kernel's types.
//
// libbpf would copy all six megabytes of them, which takes a fifth of the start-up. This maps them.
#pragma once

#include <bpf/btf.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "support/file.h"

namespace stratrace::kernel {

class BtfFile {
 public:
  // Throws Error if the kernel has none.
  BtfFile();

  // Sets the id of each of these names of a structure or a typedef. One that the kernel lacks is left at 0.
  void find(std::map<std::string_view, uint32_t>& ids) const;
  // In bits, of the member that `path` leads to from a structure.
  [[nodiscard]] std::optional<uint32_t> offset_in(uint32_t id, std::span<const std::string_view> path) const;

 private:
  // Null for void.
  [[nodiscard]] const btf_type* type(uint32_t id) const;

  Mapping bytes_;
  const char* names_;
  const char* types_;
  std::vector<uint32_t> offsets_;  // From there, by id.
  std::vector<std::pair<uint32_t, uint32_t>>
      named_;  // Each structure's and typedef's id, and its name's offset.
};

}  // namespace stratrace::kernel
