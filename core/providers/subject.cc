#include "providers/subject.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "abi/machine.h"
#include "session/launcher.h"
#include "support/child.h"
#include "support/text.h"

namespace stratrace::providers {
namespace {

namespace fs = std::filesystem;

std::string real_name(const std::string& path) {
  std::error_code missing;
  return fs::canonical(path, missing).filename();
}

Subject::Module program_at(const std::string& path, std::string_view started_as) {
  return {path, {real_name(path), real_name(path), std::string(base_name(started_as))}};
}

}  // namespace

const std::vector<Subject::Module>& Subject::modules() {
  if (modules_) return *modules_;
  modules_.emplace();
  if (!command.empty()) list_for_command();
  for (const int pid : pids) list_for_process(pid);
  return *modules_;
}

void Subject::list_for_command() {
  std::string path = session::Command(command, std::nullopt).path;
  std::string started_as = command.front();
  std::ifstream file(path);
  is_script_ = file.get() == '#' && file.get() == '!' && file >> path;
  if (is_script_) started_as = path;
  modules_->push_back(program_at(path, started_as));

  // The loader finds the libraries without running any of their code.
  const std::string listing = capture_child({machine::kLoaderPath, "--list", fs::absolute(path)}, "").output;
  for (const std::string_view line : split(listing, '\n')) {
    const size_t start = line.find('/');
    if (start == std::string_view::npos) continue;
    const std::string library(line.substr(start, line.rfind(" (0x") - start));
    modules_->push_back({library, {std::string(base_name(library)), real_name(library)}});
  }
}

void Subject::list_for_process(int pid) {
  const std::string folder = fmt::format("/proc/{}/", pid);
  std::string started_as;
  std::getline(std::ifstream(folder + "cmdline"), started_as, '\0');
  modules_->push_back(program_at(folder + "exe", started_as));
  std::error_code gone;
  const fs::path program = fs::read_symlink(folder + "exe", gone);
  std::ifstream maps(folder + "maps");
  for (std::string line; std::getline(maps, line);) {
    const size_t start = line.find('/');
    if (start == std::string::npos || !line.contains(" r-xp ") || line.substr(start) == program) continue;
    const std::string name(base_name(line));
    const std::string path = folder + "root" + line.substr(start);
    if (!std::ranges::contains(*modules_, path, &Module::path)) modules_->push_back({path, {name, name}});
  }
}

}  // namespace stratrace::providers
