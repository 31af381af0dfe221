#include "unwind/unwinder.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "abi/machine.h"
#include "elf/elf_file.h"
#include "elf/stack_walker.h"
#include "support/error.h"
#include "support/text.h"
#include "wire/arena.h"

namespace stratrace::unwind {
namespace {

using stitch::Module;
using stitch::Origin;
using wire::ModuleRole;

constexpr size_t kMaxSpaces = 32;

}  // namespace

class Unwinder::AddressSpace {
 public:
  explicit AddressSpace(const std::vector<Module>& modules)
      : modules_(still_loaded(modules)), walker_(for_walker(modules_)) {}

  NativeStack unwind(const Origin& origin) {
    const auto read_word = [&](uint64_t address, uint64_t& word) {
      const auto page = origin.stack.find(address - address % wire::kPageSize);
      if (page == origin.stack.end() || address % wire::kPageSize + sizeof word > page->second.size())
        return false;
      std::memcpy(&word, &page->second[address % wire::kPageSize], sizeof word);
      return true;
    };
    const elf::StackWalker::Walk walk = walker_.walk(origin.registers, read_word);
    NativeStack stack{{}, walk.whole};
    for (const auto& [address, top] : walk.frames) {
      stack.frames.emplace_back(describe(address)).top = top;
      // An old _start has no rules to say that it is the first frame.
      stack.whole |= stack.frames.back().text.find("`__libc_start_main") != std::string::npos;
    }
    return stack;
  }

 private:
  // A later module may have taken the place of one that was unloaded.
  static std::vector<Module> still_loaded(const std::vector<Module>& modules) {
    std::vector<Module> loaded;
    std::copy_if(modules.rbegin(), modules.rend(), std::back_inserter(loaded), [&](const Module& module) {
      return std::none_of(loaded.begin(), loaded.end(), [&](const Module& other) {
        return other.start < module.end && module.start < other.end;
      });
    });
    return loaded;
  }

  static std::vector<elf::StackWalker::Module> for_walker(const std::vector<Module>& modules) {
    std::vector<elf::StackWalker::Module> all;
    all.reserve(modules.size());
    for (const Module& module : modules)
      all.push_back({module.path, module.load_bias,
                     module.role == ModuleRole::vdso ? elf::copy_of_own_vdso() : File()});
    return all;
  }

  // `address` is just past a call or a system call.
  const NativeFrame& describe(uint64_t address) {
    const auto [entry, added] = frames_.try_emplace(address);
    NativeFrame& frame = entry->second;
    if (!added) return frame;
    const auto module = std::find_if(modules_.begin(), modules_.end(), [&](const Module& candidate) {
      return address > candidate.start && address <= candidate.end;
    });
    if (module == modules_.end()) return frame = {fmt::format("{:#x}", address)};
    const auto [name, offset] = walker_.place_of(address - 1);
    frame.text = name.empty()
                     ? fmt::format("{}`{:#x}", base_name(module->path), address - module->load_bias)
                     : fmt::format("{}`{}+{:#x}", base_name(module->path), elf::demangled(name), offset + 1);
    frame.own = module->role == ModuleRole::agent || module->role == ModuleRole::adapter;
    frame.runs_scripts =
        module->role == ModuleRole::adapter ||
        std::count(std::begin(elf::kRunLoops), std::end(elf::kRunLoops), name.substr(0, name.find('.'))) != 0;
    return frame;
  }

  std::vector<Module> modules_;
  elf::StackWalker walker_;
  std::unordered_map<uint64_t, NativeFrame> frames_;
};

Unwinder::Unwinder() = default;
Unwinder::~Unwinder() = default;

void Unwinder::add_module(const Module& module) {
  modules_[{true, module.image}].push_back(module);
  spaces_.erase({true, module.image});
}

void Unwinder::add_program(uint64_t program, const std::string& path, uint64_t entry_point) {
  for (const std::string& candidate : {path, std::string(machine::kLoaderPath)}) {
    try {
      const elf::ElfFile file(File::open_for_reading(candidate));
      const uint64_t bias = entry_point - file.entry_point();
      if (file.has_section(".interp") || bias % wire::kPageSize != 0) continue;
      modules_[{false, program}] = {
          {0, bias, bias + file.extent().start, bias + file.extent().end, ModuleRole::library, candidate}};
      return;
    } catch (const Error&) {
      continue;  // A script, or a path that means nothing here.
    }
  }
}

NativeStack Unwinder::unwind(const Origin& origin) {
  const Key key{origin.image.has_value(), origin.image.value_or(origin.program)};
  if (spaces_.size() == kMaxSpaces && !spaces_.contains(key)) spaces_.clear();
  std::unique_ptr<AddressSpace>& space = spaces_[key];
  if (!space) space = std::make_unique<AddressSpace>(modules_[key]);
  return space->unwind(origin);
}

}  // namespace stratrace::unwind
