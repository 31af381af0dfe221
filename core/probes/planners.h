// One planner for each file, however many processes load it.
#pragma once

#include <array>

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

  // Gets ahead with the tracer's own libc, which the program is likely to load too, and then with the
  // program. Throws if that is a script.
  void prepare(const std::string& program, const std::string& its_name);

 private:
  std::shared_ptr<ModulePlanner> for_file(const File& file, const ModuleNames& names);

  const Goals& goals_;
  std::map<std::pair<std::array<int64_t, 5>, ModuleNames>, std::shared_ptr<ModulePlanner>> files_;
  std::shared_ptr<ModulePlanner> vdso_;
};

}  // namespace stratrace::probes
