// The USDT probe sites that a module's notes describe.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "elf/elf_file.h"
#include "wire/usdt.h"

namespace stratrace::probes {

struct UsdtSite {
  std::string provider;  // These two as D spells them.
  std::string name;
  std::string function;  // Empty if no symbol covers the site.
  uint64_t address;
  uint64_t semaphore;  // 0 if there is none.
  bool roomy;          // A five-byte nop follows.
  bool declared;       // It was made with Stratrace, and so its types are known.
  std::string types;   // A wire::ValueType for each operand.
  std::vector<usdt_operand> operands;
};

// "myapp.usdt" for the path that the kernel gives a provider made at run time. Empty for any other.
std::string_view provider_file_name(std::string_view path);

// Sites that could not be real, such as one that is not at a nop, are left out. With `declared_only`, a
// module that has none of Stratrace's making costs next to nothing.
std::vector<UsdtSite> read_usdt_sites(elf::ElfFile& module, bool declared_only = false);

}  // namespace stratrace::probes
