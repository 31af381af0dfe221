#include "probes/planners.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sys/stat.h>

#include <filesystem>

#include "abi/machine.h"
#include "support/error.h"
#include "support/text.h"

namespace stratrace::probes {
namespace {

constexpr size_t kMaxFiles = 512;

}  // namespace

// The process is about to exit, and freeing libc's plan piece by piece would hold that up by milliseconds.
Planners::~Planners() {
  static auto* const kept = new (std::nothrow) std::vector<decltype(files_)>;
  if (kept != nullptr) kept->push_back(std::move(files_));
}

std::shared_ptr<ModulePlanner> Planners::for_file(const File& file, const ModuleNames& names) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode))
    throw Error("it is not a regular file");
  if (files_.size() == kMaxFiles) files_.clear();
  auto& planner = files_[{{static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino),
                           status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec},
                          names}];
  if (!planner)
    planner = std::make_shared<ModulePlanner>(std::make_unique<elf::ElfFile>(file), names, goals_);
  return planner;
}

std::shared_ptr<ModulePlanner> Planners::for_module(const File& file, std::string_view name,
                                                    std::string_view path, std::string_view program) {
  // The loader knows such a file only by a descriptor's number.
  if (const std::string_view provider = provider_file_name(path); !provider.empty()) name = path = provider;
  ModuleNames names{std::string(base_name(name.empty() ? path : name)), std::string(base_name(path))};
  if (name.empty()) names.emplace_back(program);
  return for_file(file, names);
}

std::shared_ptr<ModulePlanner> Planners::for_vdso() {
  if (!vdso_)
    vdso_ = std::make_shared<ModulePlanner>(std::make_unique<elf::ElfFile>(elf::copy_of_own_vdso()),
                                            ModuleNames{"linux-vdso.so.1"}, goals_);
  return vdso_;
}

void Planners::prepare(const std::string& program, const std::string& its_name) {
  // A glob would count as matched even if the program never loaded this libc.
  Dl_info libc{};
  if (goals_.selection.has_globs() || dladdr(gnu_get_libc_version(), &libc) == 0) return;
  for_module(File::open_for_reading(libc.dli_fname), libc.dli_fname, libc.dli_fname, "")->guess_plan();
  const std::string loader = std::filesystem::canonical(machine::kLoaderPath);
  for_module(File::open_for_reading(loader), machine::kLoaderPath, loader, "")->guess_plan();
  const std::filesystem::path real = std::filesystem::canonical(program);
  const auto planner = for_module(File::open_for_reading(program), "", real.native(), its_name);
  planner->guess_plan();

  // An interpreter may be in a library, which is linked first. A wrong guess at its place only costs time.
  const auto& needed = planner->file().needed_libraries();
  if (needed.empty() || planner->interpreter()) return;
  for (const auto& folder :
       {real.parent_path() / "../lib", std::filesystem::path(libc.dli_fname).parent_path()}) {
    std::error_code missing;
    const std::filesystem::path library = std::filesystem::canonical(folder / needed.front(), missing);
    if (!missing)
      return for_module(File::open_for_reading(library), needed.front(), library.native(), "")->guess_plan();
  }
}

}  // namespace stratrace::probes
