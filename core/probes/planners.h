// One planner for each file, however many processes load it.
#pragma once

#include <array>
#include <filesystem>
#include <mutex>
#include <thread>

#include "probes/module_planner.h"

namespace stratrace::probes {

class Planners {
 public:
  explicit Planners(const Goals& goals) : goals_(goals) {}
  Planners(const Planners&) = delete;
  Planners& operator=(const Planners&) = delete;
  ~Planners();

  // These throw Error if the module cannot be read.
  // `name` is the loader's, and is empty for the executable, which also goes by `program`.
  std::shared_ptr<ModulePlanner> for_module(const File& file, std::string_view name, std::string_view path,
                                            std::string_view program);
  std::shared_ptr<ModulePlanner> for_vdso();
  // The agent or an adapter, which no glob matches.
  std::shared_ptr<ModulePlanner> for_own_file(const File& file) { return for_file(file, {""}); }

  // These guess plans, each on a thread of its own. A wrong guess only costs time.
  // For the tracer's own libc, which the program is likely to load too.
  void start_guessing_runtime();
  // After that, for the program and its other libraries.
  void start_guessing_program(const std::filesystem::path& program, const std::string& its_name);
  // Until this returns, those threads may be using the selection.
  void finish_guessing();

 private:
  std::shared_ptr<ModulePlanner> for_file(const File& file, const ModuleNames& names);
  std::shared_ptr<ModulePlanner> guess(const std::string& name, const std::filesystem::path& path,
                                       std::string_view program = "");
  void guess_program(const std::filesystem::path& program, const std::string& its_name);

  const Goals& goals_;
  std::mutex files_mutex_;
  std::map<std::pair<std::array<int64_t, 5>, ModuleNames>, std::shared_ptr<ModulePlanner>> files_;
  std::shared_ptr<ModulePlanner> vdso_;
  std::filesystem::path libc_;  // Empty if nothing is to be guessed.
  std::jthread runtime_guesser_;
  std::jthread program_guesser_;  // They share no planner.
};

}  // namespace stratrace::probes
