#include "probes/planners.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sys/stat.h>

#include <future>

#include "abi/machine.h"
#include "support/error.h"
#include "support/text.h"
#include "support/thread.h"

namespace stratrace::probes {
namespace {

constexpr size_t kMaxFiles = 512;
constexpr size_t kMaxGuesses = 16;

ModuleNames names_of(std::string_view name, std::string_view path, std::string_view program) {
  // The loader knows such a file only by a descriptor's number.
  if (const std::string_view provider = provider_file_name(path); !provider.empty()) name = path = provider;
  ModuleNames names{std::string(base_name(name.empty() ? path : name)), std::string(base_name(path))};
  if (name.empty()) names.emplace_back(program);
  return names;
}

// What it throws, as when the program is a script, is never collected.
std::jthread start_guesser(const auto& work) { return start_beside(std::packaged_task<void()>(work)); }

void wait_for(std::jthread& guesser) {
  if (guesser.joinable()) guesser.join();
}

}  // namespace

// The process is about to exit, and freeing libc's plan piece by piece would hold that up by milliseconds.
Planners::~Planners() {
  finish_guessing();
  static auto* const kept = new (std::nothrow) std::vector<decltype(files_)>;
  if (kept != nullptr) kept->push_back(std::move(files_));
}

std::shared_ptr<ModulePlanner> Planners::for_file(const File& file, const ModuleNames& names) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode))
    throw Error("it is not a regular file");
  const std::scoped_lock lock(files_mutex_);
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
  const ModuleNames names = names_of(name, path, program);
  wait_for(program_guesser_);
  if (is_runtime(names)) wait_for(runtime_guesser_);
  return for_file(file, names);
}

std::shared_ptr<ModulePlanner> Planners::for_vdso() {
  if (!vdso_)
    vdso_ = std::make_shared<ModulePlanner>(std::make_unique<elf::ElfFile>(elf::copy_of_own_vdso()),
                                            ModuleNames{"linux-vdso.so.1"}, goals_);
  return vdso_;
}

std::shared_ptr<ModulePlanner> Planners::guess(const std::string& name, const std::filesystem::path& path,
                                               std::string_view program) {
  const std::filesystem::path real = std::filesystem::canonical(path);
  auto planner = for_file(File::open_for_reading(real), names_of(name, real.native(), program));
  planner->guess_plan();
  return planner;
}

void Planners::guess_program(const std::filesystem::path& program, const std::string& its_name) {
  const std::filesystem::path folders[] = {std::filesystem::canonical(program).parent_path() / "../lib",
                                           libc_.parent_path()};
  std::vector<std::string_view> needed = guess("", program, its_name)->file().needed_libraries();
  for (size_t next = 0; next < std::min(needed.size(), kMaxGuesses); ++next) {
    const std::string name(needed[next]);
    const auto* folder = std::ranges::find_if(folders, [&](const auto& it) { return exists(it / name); });
    if (folder == std::end(folders) || is_runtime(names_of(name, "", ""))) continue;
    for (const std::string_view more : guess(name, *folder / name)->file().needed_libraries()) {
      if (!std::ranges::contains(needed, more)) needed.push_back(more);
    }
  }
}

void Planners::start_guessing_runtime() {
  // A glob would count as matched even if the program never loaded this libc.
  Dl_info found{};
  if (goals_.selection.has_globs() || dladdr(gnu_get_libc_version(), &found) == 0) return;
  libc_ = found.dli_fname;
  runtime_guesser_ = start_guesser([this] {
    guess(libc_, libc_);
    guess(machine::kLoaderPath, machine::kLoaderPath);
  });
}

void Planners::start_guessing_program(const std::filesystem::path& program, const std::string& its_name) {
  if (!libc_.empty()) program_guesser_ = start_guesser([=, this] { guess_program(program, its_name); });
}

void Planners::finish_guessing() {
  wait_for(runtime_guesser_);
  wait_for(program_guesser_);
}

}  // namespace stratrace::probes
