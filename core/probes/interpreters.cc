#include "probes/interpreters.h"

#include <algorithm>
#include <cstring>

#include "support/error.h"
#include "wire/adapter.h"
#include "wire/control.h"

namespace stratrace::probes {
namespace {

template <typename T>
T exported_value(const elf::ElfFile& module, std::string_view name, size_t index = 0) {
  T value{};
  const std::string_view bytes = module.exported_data(name);
  if (bytes.size() >= (index + 1) * sizeof value)
    std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

// Each of these must spell the ABI as the adapter in runtimes/ does.

std::string perl_abi(const elf::ElfFile& module) {
  // The size of the interpreter's state is exported only by builds that can hold several.
  return fmt::format("perl {}.{} state {}", exported_value<uint8_t>(module, "PL_revision"),
                     exported_value<uint8_t>(module, "PL_version"),
                     exported_value<uint16_t>(module, "PL_interp_size"));
}

std::string python_abi(const elf::ElfFile& module) {
  // Py_Version came with 3.11. Before that, each of these came with the version beside it.
  unsigned minor = exported_value<unsigned long>(module, "Py_Version") >> 16 & 0xff;
  for (const auto& [symbol, since] :
       {std::pair("PyIter_Send", 10), {"PyFrame_GetCode", 9}, {"Py_RunMain", 8}}) {
    if (minor == 0 && module.find_exported(symbol) != nullptr) minor = since;
  }
  return fmt::format("python 3.{}{}{}", minor,
                     module.find_exported("_Py_DecRefShared") != nullptr ? " free-threaded" : "",
                     module.find_exported("_Py_NegativeRefcount") != nullptr ? " debug" : "");
}

std::string ruby_abi(const elf::ElfFile& module) {
  return fmt::format("ruby {}.{}", exported_value<int>(module, "ruby_api_version", 0),
                     exported_value<int>(module, "ruby_api_version", 1));
}

struct Language {
  const char* name;
  const char* start_function;
  const char* run_function;
  std::string (*abi)(const elf::ElfFile&);
};

constexpr Language kLanguages[] = {{"perl", "perl_parse", "", perl_abi},
                                   {"python", "Py_InitializeFromConfig", "", python_abi},
                                   {"ruby", "ruby_options", "ruby_run_node", ruby_abi}};

}  // namespace

std::optional<Interpreter> recognise_interpreter(const elf::ElfFile& module) {
  for (const Language& language : kLanguages) {
    if (const elf::Symbol* start = module.find_exported(language.start_function)) {
      const elf::Symbol* run = module.find_exported(language.run_function);
      return Interpreter{language.name, STRATRACE_ADAPTER_INTERFACE + language.abi(module), start->address,
                         run != nullptr ? std::optional(run->address) : std::nullopt};
    }
  }
  return std::nullopt;
}

std::optional<uint32_t> Adapters::find(const std::string& abi) {
  for (const std::filesystem::path& folder : std::exchange(folders_, {})) {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
      if (entry.path().extension() != ".so") continue;
      try {
        const elf::ElfFile adapter(File::open_for_reading(entry.path()));
        const std::string_view text = adapter.exported_data("stratrace_adapter_abi");
        installed_.try_emplace(std::string(text.substr(0, text.find('\0'))), entry.path());
      } catch (const Error&) {
        continue;  // Not an adapter.
      }
    }
  }
  const auto found = installed_.find(abi);
  if (found == installed_.end()) return std::nullopt;
  const size_t number = std::find(in_use_.begin(), in_use_.end(), found->second) - in_use_.begin();
  if (number == wire::kMaxAdapters) return std::nullopt;
  if (number == in_use_.size()) in_use_.push_back(found->second);
  return number;
}

const std::filesystem::path* Adapters::path(uint64_t number) const {
  return number < in_use_.size() ? &in_use_[number] : nullptr;
}

}  // namespace stratrace::probes
