// Reading what the tracer needs from an executable or a library. Addresses are as linked, without load bias.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/file.h"

struct Elf;
struct Dwarf_CFI_s;

namespace stratrace::elf {

struct Segment {
  uint64_t address;
  std::span<const uint8_t> bytes;
  bool executable;  // And not writable.
  bool writable;
};

struct Extent {
  uint64_t start;
  uint64_t end;
};

struct Symbol {
  enum class Type : uint8_t { function, ifunc, data };

  std::string_view name;  // Without a version.
  uint64_t address;
  uint64_t size;
  Type type;
  bool exported;
  bool weak;
  bool superseded;  // An old version, kept for programs linked long ago.
};

// The state of the stack at an address, as its unwinding rules tell it.
enum class StackState : uint8_t {
  just_called,  // The return address is on top. Also the answer where there are no rules.
  outermost,    // There is no return address.
  mid_frame,
};

// The vDSO is the same in every process.
File copy_of_own_vdso();

std::string demangled(std::string_view symbol);

class ElfFile {
 public:
  // Throws Error unless given a 64-bit ELF file for this machine.
  explicit ElfFile(const File& file);

  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  [[nodiscard]] const std::vector<Segment>& segments() const { return segments_; }
  [[nodiscard]] Extent extent() const { return extent_; }
  [[nodiscard]] uint64_t entry_point() const;
  [[nodiscard]] uint64_t dynamic_section() const { return dynamic_section_; }
  [[nodiscard]] bool has_text_relocations() const { return text_relocations_; }
  [[nodiscard]] const std::string& build_id() const { return build_id_; }  // In hexadecimal.
  // Differs between one file at a path and the next: the build id, or else the size and time.
  [[nodiscard]] const std::string& identity() const { return build_id_.empty() ? size_and_time_ : build_id_; }
  [[nodiscard]] const std::vector<std::string_view>& needed_libraries() const { return needed_; }
  [[nodiscard]] uint64_t file_offset(uint64_t address) const;
  [[nodiscard]] bool has_section(std::string_view name) const;
  [[nodiscard]] std::optional<uint64_t> section_address(std::string_view name) const;
  // The contents of a section's notes of one owner and type.
  [[nodiscard]] std::vector<std::string_view> notes(std::string_view section, std::string_view owner,
                                                    uint32_t type) const;

  [[nodiscard]] const std::vector<Symbol>& exported_symbols() const { return exported_; }
  // From the file's own symbol table, or else from a debug file found by build id.
  [[nodiscard]] std::vector<Symbol> static_symbols();
  [[nodiscard]] const Symbol* find_exported(std::string_view name) const;
  // The initial contents of an exported variable; empty if there is none.
  [[nodiscard]] std::string_view exported_data(std::string_view name) const;

  // The code that has unwinding rules, which includes functions that have no symbol.
  [[nodiscard]] std::vector<Extent> unwind_extents() const;
  [[nodiscard]] StackState stack_state(uint64_t address);

 private:
  void read_headers();
  [[nodiscard]] std::vector<Symbol> read_symbols(uint32_t section_type) const;

  struct Closer {
    void operator()(Elf* elf) const;
    void operator()(Dwarf_CFI_s* rules) const;
  };

  std::unique_ptr<Elf, Closer> elf_;
  std::unique_ptr<Dwarf_CFI_s, Closer> unwind_rules_;
  std::unique_ptr<ElfFile> debug_file_;
  std::vector<Segment> segments_;
  std::vector<Symbol> exported_;
  std::vector<std::string_view> needed_;
  std::string build_id_;
  std::string size_and_time_;
  Extent extent_{~uint64_t{0}, 0};
  uint64_t dynamic_section_ = 0;
  bool text_relocations_ = false;
};

}  // namespace stratrace::elf
