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

// Throws Error if the module's file has gone since it was loaded, or another has taken its place.
File file_of(const Module& module) {
  if (module.role == ModuleRole::vdso) return elf::copy_of_own_vdso();
  File file = File::open_for_reading(module.path);
  if (elf::ElfFile(file).identity() != module.details) throw Error("it has been replaced");
  return file;
}

}  // namespace

class Unwinder::AddressSpace {
 public:
  explicit AddressSpace(const std::vector<Module>& modules)
      : modules_(still_loaded(modules)), walker_(for_walker(modules_)) {}

  NativeStack unwind(const Origin& origin, const Stubs& stubs, bool interrupted) {
    const auto read_word = [&](uint64_t address, uint64_t& word) {
      const auto page = origin.stack.find(address - address % wire::kPageSize);
      if (page == origin.stack.end() || address % wire::kPageSize + sizeof word > page->second.size())
        return false;
      std::memcpy(&word, &page->second[address % wire::kPageSize], sizeof word);
      if (const auto stub = stubs.find(word); stub != stubs.end()) word = stub->second;
      return true;
    };
    std::vector<uint64_t> registers = origin.registers;
    if (const wire::Landmark* landmark = registers.size() > 1 ? landmark_at(registers[0]) : nullptr) {
      registers[0] = landmark->original;
      registers[1] += landmark->pushed;
      interrupted = true;
    }
    const elf::StackWalker::Walk walk = walker_.walk(registers, read_word);
    NativeStack stack{{}, walk.whole};
    stack.frames.reserve(walk.frames.size());
    for (const auto& [address, top] : walk.frames) {
      const Place& place = describe(address, !(interrupted && stack.frames.empty()));
      stack.frames.push_back({&place, address, top});
      // An old _start has no rules to say that it is the first frame.
      stack.whole |= place.is_start;
    }
    return stack;
  }

  // With `past`, the address is just past a call or a system call, and so may be another function's.
  const Place& describe(uint64_t address, bool past) {
    const auto [entry, added] = places_[past ? 1 : 0].try_emplace(address);
    Place& place = entry->second;
    if (!added) return place;
    const uint64_t inside = address - (past ? 1 : 0);
    const Module* module = module_at(inside);
    if (module == nullptr || module->path.empty()) return place = {fmt::format("{:#x}", address)};
    const auto [name, offset] = walker_.place_of(inside);
    place.module = printable(base_name(module->path));
    place.function = !name.empty() ? printable(elf::demangled(name))
                     : past        ? ""
                                   : fmt::format("{:#x}", function_start(*module, inside));
    // A hook at a function's entry seems to have been called from its first byte.
    place.text = name.empty() ? fmt::format("{}`{:#x}", place.module, address - module->load_bias)
                 : offset == 0
                     ? fmt::format("{}`{}", place.module, place.function)
                     : fmt::format("{}`{}+{:#x}", place.module, place.function, offset + address - inside);
    place.own = module->role == ModuleRole::agent || module->role == ModuleRole::adapter;
    place.runs_scripts = module->role == ModuleRole::adapter ||
                         std::ranges::contains(elf::kRunLoops, name.substr(0, name.find('.')));
    place.runs_below = name.starts_with("rb_vm_exec");
    place.is_start = name.starts_with("__libc_start_main");
    return place;
  }

 private:
  [[nodiscard]] const Module* module_at(uint64_t address) const {
    const auto found = std::ranges::find_if(
        modules_, [&](const Module& it) { return address >= it.start && address < it.end; });
    return found != modules_.end() ? &*found : nullptr;
  }

  // In a trampoline, the rules of the code that it stands for will do.
  [[nodiscard]] const wire::Landmark* landmark_at(uint64_t address) const {
    const Module* module = module_at(address);
    if (module == nullptr || module->role != ModuleRole::trampolines) return nullptr;
    const std::span landmarks(reinterpret_cast<const wire::Landmark*>(module->details.data()),
                              module->details.size() / sizeof(wire::Landmark));
    const auto next = std::ranges::upper_bound(landmarks, address, {}, &wire::Landmark::address);
    return next != landmarks.begin() ? &*(next - 1) : nullptr;
  }

  // The unwinding rules still say where a stripped module's functions begin.
  uint64_t function_start(const Module& module, uint64_t address) {
    const auto [entry, added] = functions_.try_emplace(module.start);
    std::vector<elf::Extent>& extents = entry->second;
    const uint64_t offset = address - module.load_bias;
    try {
      if (added) extents = elf::ElfFile(file_of(module)).unwind_extents();
    } catch (const Error&) {
      return offset;
    }
    const auto found = std::ranges::find_if(
        extents, [&](const elf::Extent& it) { return offset >= it.start && offset < it.end; });
    return found != extents.end() ? found->start : offset;
  }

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
    for (const Module& module : modules) {
      if (module.role == ModuleRole::trampolines) continue;
      try {
        all.push_back({module.path, module.load_bias, file_of(module)});
      } catch (const Error&) {
        continue;  // Its frames get no names, and end the stack.
      }
    }
    return all;
  }

  std::vector<Module> modules_;
  elf::StackWalker walker_;
  std::unordered_map<uint64_t, Place> places_[2];
  std::map<uint64_t, std::vector<elf::Extent>> functions_;  // By the start of the module.
};

Unwinder::Unwinder() = default;
Unwinder::~Unwinder() = default;

void Unwinder::add_module(const Module& module) {
  modules_[{true, module.image}].push_back(module);
  spaces_.erase({true, module.image});
}

void Unwinder::forget_image(uint64_t image) {
  modules_.erase({true, image});
  spaces_.erase({true, image});
}

void Unwinder::add_program(uint64_t program, const std::string& path, uint64_t entry_point) {
  for (const std::string& candidate : {path, std::string(machine::kLoaderPath)}) {
    try {
      const elf::ElfFile file(File::open_for_reading(candidate));
      const uint64_t bias = entry_point - file.entry_point();
      if (file.has_section(".interp") || bias % wire::kPageSize != 0) continue;
      modules_[{false, program}] = {{0, bias, bias + file.extent().start, bias + file.extent().end,
                                     ModuleRole::library, candidate, file.identity()}};
      return;
    } catch (const Error&) {
      continue;  // A script, or a path that means nothing here.
    }
  }
}

Unwinder::AddressSpace& Unwinder::space_of(const Origin& origin) {
  const Key key{origin.image.has_value(), origin.image.value_or(origin.program)};
  if (spaces_.size() == kMaxSpaces && !spaces_.contains(key)) spaces_.clear();
  std::unique_ptr<AddressSpace>& space = spaces_[key];
  if (!space) space = std::make_unique<AddressSpace>(modules_[key]);
  return *space;
}

NativeStack Unwinder::unwind(const Origin& origin, const Stubs& stubs, bool interrupted) {
  return space_of(origin).unwind(origin, stubs, interrupted);
}

const Place& Unwinder::place_of(const Origin& origin, uint64_t address) {
  return space_of(origin).describe(address, false);
}

}  // namespace stratrace::unwind
