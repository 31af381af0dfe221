// All the memory that a D pointer can reach, and the snapshots that copyin() reads.
//
// A D pointer is never a host address, so a script can do what it likes with one. A string value is the host
// address of text that ends in NUL, which only the machine's own operations make.
#pragma once

#include <deque>

#include "d/firing.h"
#include "support/file.h"

namespace stratrace::d {

class Memory {
 public:
  explicit Memory(uint64_t string_size) : longest_(string_size - 1) {}

  // Frees the scratch space. It then has other addresses, so that a pointer that was kept leads nowhere.
  void begin_firing(std::span<const Snapshot> snapshots) {
    start_ += std::exchange(used_, 0) != 0 ? 2 * kScratchSize : 0;
    holes_.clear();
    snapshots_ = snapshots;
  }

  // These give a string value that lasts until the next firing. The first two cut it to strsize.
  uint64_t keep(std::string_view text) { return keep_whole(text.substr(0, longest_)); }
  uint64_t lend(const std::string& text) {
    return text.size() <= longest_ ? reinterpret_cast<uint64_t>(text.c_str()) : keep(text);
  }
  uint64_t keep_whole(std::string_view text);

  // A D pointer to zeroed scratch space.
  uint64_t allocate(uint64_t size);
  // The bytes that a D pointer leads to.
  char* at(uint64_t pointer, uint64_t size, bool to_overwrite = false);
  uint64_t string_at(uint64_t pointer);

  // An address in the target at which `text` seems to lie for ever, as an interpreter's names do.
  uint64_t make_lasting(std::string_view text);
  uint64_t copy_in(uint64_t address, uint64_t size);
  uint64_t copy_string(uint64_t address, uint64_t limit);

 private:
  // The end of a copy that reached past what was captured. Reading it is a fault.
  struct Hole {
    uint64_t start;
    uint64_t end;
    Fault fault;
  };

  Snapshot find(uint64_t address) const;
  char* take(uint64_t size);

  static constexpr size_t kScratchSize = 4 << 20;

  uint64_t longest_;
  // The page after the scratch space stays zero, which ends any string that a script has written over.
  Mapping scratch_ = Mapping::shared(kScratchSize + 4096);
  uint64_t start_ = uint64_t{1} << 61;  // As a D pointer.
  uint64_t used_ = 0;
  std::vector<Hole> holes_;
  std::span<const Snapshot> snapshots_;
  std::deque<std::string> lasting_;
  std::unordered_map<std::string_view, uint64_t> lasting_addresses_;
};

}  // namespace stratrace::d
