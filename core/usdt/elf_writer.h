// Building a small ELF file with libelf. In a shared object, each loaded section's address is its offset.
#pragma once

#include <elf.h>

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct Elf;

namespace stratrace::usdt {

class ElfWriter {
 public:
  struct Section {
    size_t index;
    Elf64_Shdr* header;
    std::string bytes;  // Its size is fixed by lay_out(), its contents by write().

    template <typename T>
    void append(const T& value) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    // For a string table. Returns the string's offset.
    uint32_t intern(std::string_view text);
    void add_note(std::string_view owner, uint32_t type, std::string_view contents);
    [[nodiscard]] uint64_t address() const { return header->sh_addr; }
    [[nodiscard]] uint64_t end() const { return address() + bytes.size(); }
  };

  // These throw std::runtime_error.
  ElfWriter(int descriptor, uint16_t type, size_t segment_count);
  Section& add(std::string_view name, const Elf64_Shdr& header);
  void lay_out();
  void write(const std::vector<Elf64_Phdr>& segments = {});

 private:
  void update(bool writing);

  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::deque<Section> sections_;
  Section names_{};
};

}  // namespace stratrace::usdt
