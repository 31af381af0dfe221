// One planner for each file, however many processes load it.
#pragma once

#include <array>
#include <future>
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

  // Starts to guess plans on another thread: for the tracer's own libc, which the program is likely to load
  // too, and then for the program and its libraries. A wrong guess only costs time.
  void start_guessing(const std::string& program, const std::string& its_name);
  // Takes over the second part if that thread has not come to it. It must come before any other call.
  void finish_guessing_program() const;
  // Until this returns, that thread may be using the selection.
  void finish_guessing() { guesser_ = {}; }

 private:
  std::shared_ptr<ModulePlanner> for_file(const File& file, const ModuleNames& names);
  std::shared_ptr<ModulePlanner> guess(const std::string& name, const std::filesystem::path& path,
                                       std::string_view program = "");
  void guess_program(const std::filesystem::path& program, const std::string& its_name,
                     const std::filesystem::path& libraries);

  const Goals& goals_;
  std::mutex files_mutex_;
  std::map<std::pair<std::array<int64_t, 5>, ModuleNames>, std::shared_ptr<ModulePlanner>> files_;
  std::shared_ptr<ModulePlanner> vdso_;
  // Each runs on the first thread that waits for it, and they share no planner.
  std::shared_future<void> runtime_guessed_;
  std::shared_future<void> program_guessed_;
  std::jthread guesser_;
};

}  // namespace stratrace::probes
