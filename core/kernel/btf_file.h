// The running kernel's types.
//
// libbpf would copy and index all six megabytes of them. This maps them, and reads only as far as it is
// asked.
#pragma once

#include <bpf/btf.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace stratrace::kernel {

class BtfFile {
 public:
  // Throws Error if the kernel has none.
  BtfFile();

  // Sets the id of each of these names of a structure or a typedef. One that the kernel lacks is left at 0.
  void find(std::map<std::string_view, uint32_t>& ids);
  // In bits, of the member that `path` leads to from a structure.
  std::optional<uint32_t> offset_in(uint32_t id, std::span<const std::string_view> path);

 private:
  struct Unmapper {
    size_t size;
    void operator()(char* bytes) const;
  };

  // Null for void, and past the last.
  const btf_type* type(uint32_t id);
  [[nodiscard]] const char* name_at(uint32_t offset) const { return names_ + offset; }

  std::unique_ptr<char, Unmapper> bytes_;
  const char* names_;
  std::string_view unread_;
  std::vector<const btf_type*> types_{nullptr};
};

}  // namespace stratrace::kernel
