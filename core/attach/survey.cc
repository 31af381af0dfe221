#include "attach/survey.h"

#include <fmt/format.h>

#include <algorithm>

#include "abi/machine.h"
#include "support/text.h"
#include "wire/arena.h"
#include "wire/glob.h"

namespace stratrace::attach {
namespace {

using wire::ModuleRole;

constexpr std::string_view kLocking[] = {
    "*alloc",        "malloc_*",    "*allocarray", "mall*", "*memalign", "free",
    "cfree",         "__libc_free", "fork",        "dl*",   "_dl_*",     "__lll_lock_wait_private",
    "pthread_create"};

std::vector<elf::Extent> extents_of(const SurveyedModule& module, std::span<const std::string_view> globs) {
  std::vector<elf::Extent> extents;
  for (const elf::Symbol& symbol : module.planner->file().exported_symbols()) {
    if (symbol.type == elf::Symbol::Type::function && wire::any_glob_matches(globs, symbol.name))
      extents.push_back({module.load_bias + symbol.address, module.load_bias + symbol.address + symbol.size});
  }
  return extents;
}

// Patches come out by dropping the process's copy of a page, which needs the file behind it.
bool code_is_backed(const SurveyedModule& module, const std::vector<Region>& regions) {
  const uint64_t inode = region_at(regions, module.start)->inode;
  for (const elf::Segment& segment : module.planner->file().segments()) {
    const uint64_t start = module.load_bias + segment.address;
    for (uint64_t at = start; segment.executable && at < start + segment.bytes.size();) {
      const Region* region = region_at(regions, at);
      if (region == nullptr || region->inode != inode || !region->permissions.ends_with('p')) return false;
      at = region->end;
    }
  }
  return true;
}

}  // namespace

uint64_t SurveyedModule::symbol(std::string_view name) const {
  const elf::Symbol* found = planner ? planner->file().find_exported(name) : nullptr;
  return found != nullptr ? load_bias + found->address : 0;
}

Survey::Survey(const Process& process, const File& agent, const probes::Adapters* adapters)
    : process_(process), agent_(agent), adapters_(adapters) {}

void Survey::update(probes::Planners& planners) {
  loader_state_ = find_loader_state(process_);
  const LoaderState state = read_loader_state(process_, loader_state_);
  if (!state.consistent) throw BadMoment{0, "loading libraries"};
  regions_ = regions_of(process_.pid());
  std::vector<SurveyedModule> known = std::exchange(modules_, {});
  for (const LoadedModule& loaded : describe_modules(process_, state, regions_)) {
    const auto same = std::find_if(known.begin(), known.end(), [&](const SurveyedModule& module) {
      return module.dynamic_section == loaded.dynamic_section && module.name == loaded.name;
    });
    if (same != known.end()) {
      modules_.push_back(*same);
    } else {
      open(modules_.emplace_back(SurveyedModule{loaded}), planners);
    }
  }
  find_libc();
  find_locking_code();

  std::vector<elf::StackWalker::Module> for_walker;
  for (const SurveyedModule& module : modules_) {
    if (module.file)
      for_walker.push_back(
          {module.path, module.load_bias, File::duplicate(module.file->descriptor(), module.path)});
  }
  walker_ = std::make_unique<elf::StackWalker>(std::move(for_walker));
}

void Survey::open(SurveyedModule& module, probes::Planners& planners) const {
  try {
    if (was_loaded_from(process_, module, agent_)) {
      module.role = ModuleRole::agent;
      module.path = agent_.name();
      module.file = std::make_shared<File>(File::duplicate(agent_.descriptor(), module.path));
    }
    recognise_adapter(module);
    if (!module.file)
      module.file =
          std::make_shared<File>(module.role == ModuleRole::vdso ? elf::copy_of_own_vdso()
                                                                 : open_module(process_, module, regions_));
    const std::string command = module.name.empty() ? proc_text(process_.pid(), "cmdline") : "";
    module.planner = module.role == ModuleRole::vdso ? planners.for_vdso()
                     : module.is_own() ? planners.for_own_file(*module.file)
                                       : planners.for_module(*module.file, module.name, module.path,
                                                             base_name(command.c_str()));
    module.end = module.load_bias + module.planner->file().extent().end;
    if (module.is_own()) return;
    if (!code_is_backed(module, regions_))
      throw Error("its code has been moved out of its file, so patches could not be taken out again");
    if (module.planner->interpreter()) module.run_loops = extents_of(module, elf::kRunLoops);
    module.planner->guess_plan();
  } catch (const std::runtime_error& error) {
    module.trouble = error.what();
  }
}

void Survey::recognise_adapter(SurveyedModule& module) const {
  // An adapter is loaded after its interpreter, which has given it a number by now.
  for (uint32_t number = 0; adapters_ != nullptr && adapters_->path(number) != nullptr; ++number) {
    File file = File::open_for_reading(*adapters_->path(number));
    if (!was_loaded_from(process_, module, file)) continue;
    module.role = ModuleRole::adapter;
    module.adapter = number;
    module.path = file.name();
    module.file = std::make_shared<File>(std::move(file));
  }
}

void Survey::find_libc() {
  for (const SurveyedModule& module : modules_) {
    if (module.symbol("gnu_get_libc_version") == 0) continue;
    libc_.dlopen = std::max(module.symbol("dlopen"), module.symbol("__libc_dlopen_mode"));
    libc_.dlerror = module.symbol("dlerror");
    if (const elf::Symbol* iterate = module.planner->file().find_exported("dl_iterate_phdr"))
      libc_.iterate_modules = {module.load_bias + iterate->address,
                               module.load_bias + iterate->address + iterate->size};
    for (const elf::Segment& segment : module.planner->file().segments()) {
      const size_t at = segment.executable ? bytes_in(segment.bytes).find(remote::kSignalReturnCode)
                                           : std::string_view::npos;
      if (at != std::string_view::npos) libc_.signal_return = module.load_bias + segment.address + at;
    }
  }
  if (libc_.dlopen == 0 || libc_.signal_return == 0)
    throw Refusal(Refusal::Cause::unsuitable, "its C library is not glibc, or cannot be read");
}

void Survey::find_locking_code() {
  for (SurveyedModule& module : modules_) {
    if (!module.locking.empty() || module.symbol("malloc") == 0) continue;
    // A library that replaces malloc does little else.
    module.locking = is_libc(&module) || module.name.empty()
                         ? extents_of(module, kLocking)
                         : std::vector<elf::Extent>{{module.start, module.end}};
  }
}

void Survey::confirm() const {
  const LoaderState now = read_loader_state(process_, loader_state_);
  const auto same = [](const LoadedModule& a, const LoadedModule& b) {
    return a.dynamic_section == b.dynamic_section;
  };
  if (!now.consistent ||
      !std::equal(now.modules.begin(), now.modules.end(), modules_.begin(), modules_.end(), same))
    throw BadMoment{0, "loading libraries"};
}

uint64_t Survey::find_agent() const {
  for (const Region& region : regions_of(process_.pid())) {
    const LoadedModule module{.start = region.start};
    const bool likely = region.offset == 0 && region.path.contains("agent") && region.permissions == "r--p";
    if (likely && was_loaded_from(process_, module, agent_))
      return region.start + process_.read<Elf64_Ehdr>(region.start).value_or(Elf64_Ehdr{}).e_entry;
  }
  return 0;
}

bool Survey::has_mapped(std::string_view name) const {
  const LoaderState now = read_loader_state(process_, loader_state_);
  return std::any_of(now.names.rbegin(), now.names.rend(),
                     [&](uint64_t text) { return process_.read_text(text).ends_with(name); });
}

const SurveyedModule* Survey::module_at(uint64_t address) const {
  const auto found = std::find_if(modules_.begin(), modules_.end(),
                                  [&](const SurveyedModule& module) { return module.holds(address); });
  return found == modules_.end() ? nullptr : &*found;
}

bool Survey::is_loader(const SurveyedModule* module) {
  return module != nullptr && base_name(module->name) == machine::kLoaderName;
}

Survey::Stack Survey::stack_of(const HeldThread& thread) const {
  using Page = std::array<uint64_t, wire::kPageSize / sizeof(uint64_t)>;
  std::map<uint64_t, std::optional<Page>> pages;
  const auto read_word = [&](uint64_t address, uint64_t& word) {
    if (address % sizeof word != 0)
      return process_.read(address, {reinterpret_cast<char*>(&word), sizeof word});
    const auto [page, added] = pages.try_emplace(address - address % wire::kPageSize);
    if (added) page->second = process_.read<Page>(page->first);
    if (page->second) word = (*page->second)[address % wire::kPageSize / sizeof word];
    return page->second.has_value();
  };
  Stack stack = walker_->walk(thread.registers.for_unwinding(), read_word).frames;
  if (stack.empty()) stack.push_back({thread.registers.address()});
  return stack;
}

std::string Survey::describe(const Stack& stack) const {
  constexpr size_t kMostNames = 10;
  std::vector<std::string> names;
  for (const auto& frame : stack) {
    const SurveyedModule* module = module_at(frame.address);
    const std::string_view symbol = walker_->place_of(frame.address - 1).symbol;
    std::string name = printable(!symbol.empty()     ? elf::demangled(symbol)
                                 : module != nullptr ? base_name(module->path)
                                                     : "?");
    if (names.size() < kMostNames && (names.empty() || names.back() != name))
      names.push_back(std::move(name));
  }
  return fmt::format("{}", fmt::join(names, " < "));
}

}  // namespace stratrace::attach
