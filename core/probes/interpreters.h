// Recognising an interpreter from its file, and finding the adapter that fits it.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "elf/elf_file.h"

namespace stratrace::probes {

struct Interpreter {
  std::string language;                  // As its command is named.
  std::string abi;                       // Its adapter's stratrace_adapter_abi.
  uint64_t start_function;               // Where the adapter is switched on.
  std::optional<uint64_t> run_function;  // Where its start-up ends, unless the adapter is to say.
};

std::optional<Interpreter> recognise_interpreter(const elf::ElfFile& module);

class Adapters {
 public:
  // Earlier folders win.
  explicit Adapters(std::vector<std::filesystem::path> folders) : folders_(std::move(folders)) {}

  // The number of the adapter for an ABI, if one is installed.
  std::optional<uint32_t> find(const std::string& abi);
  // Null if there is no such number.
  [[nodiscard]] const std::filesystem::path* path(uint64_t number) const;

 private:
  std::vector<std::filesystem::path> folders_;
  std::map<std::string, std::filesystem::path> installed_;
  std::vector<std::filesystem::path> in_use_;
};

}  // namespace stratrace::probes
