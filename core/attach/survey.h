// What a running process has loaded, worked out while it runs so that a pause need not.
#pragma once

#include <map>

#include "attach/errands.h"
#include "attach/modules.h"
#include "elf/stack_walker.h"
#include "probes/planners.h"

namespace stratrace::attach {

struct SurveyedModule : LoadedModule {
  std::shared_ptr<const File> file;
  std::shared_ptr<probes::ModulePlanner> planner;  // Null if there is `trouble`.
  std::string trouble;
  uint64_t end = 0;
  std::optional<uint32_t> adapter;  // Its number, if it is one of those installed.
  // Code that may hold a lock that loading a library needs.
  std::vector<elf::Extent> locking;
  std::vector<elf::Extent> run_loops;

  [[nodiscard]] bool holds(uint64_t address) const { return address >= start && address < end; }
  [[nodiscard]] bool is_own() const {
    return role == wire::ModuleRole::agent || role == wire::ModuleRole::adapter;
  }
  // The loaded address, or 0.
  [[nodiscard]] uint64_t symbol(std::string_view name) const;
};

class Survey {
 public:
  // `adapters` may be null.
  Survey(const Process& process, const File& agent, const probes::Adapters* adapters);

  // Reads the loader's list, and opens and plans what is new in it. Throws a Refusal or a BadMoment.
  void update(probes::Planners& planners);
  // For a pause: throws BadMoment if the list has changed since, or is changing.
  void confirm() const;
  // The agent's entry point, or 0. This much needs no update().
  [[nodiscard]] uint64_t find_agent() const;
  // Nor does this. `name` is as load_library() was given it.
  [[nodiscard]] bool has_mapped(std::string_view name) const;

  [[nodiscard]] const std::vector<SurveyedModule>& modules() const { return modules_; }
  [[nodiscard]] const std::vector<Region>& regions() const { return regions_; }
  [[nodiscard]] const SurveyedModule* module_at(uint64_t address) const;
  [[nodiscard]] const Libc& libc() const { return libc_; }
  [[nodiscard]] bool is_libc(const SurveyedModule* module) const {
    return module != nullptr && module->holds(libc_.dlopen);
  }
  [[nodiscard]] static bool is_loader(const SurveyedModule* module);

  using Stack = std::vector<elf::StackWalker::Frame>;
  [[nodiscard]] Stack stack_of(const HeldThread& thread) const;
  // "read < main", innermost first.
  [[nodiscard]] std::string describe(const Stack& stack) const;

 private:
  void open(SurveyedModule& module, probes::Planners& planners) const;
  void recognise_adapter(SurveyedModule& module) const;
  void find_libc();
  void find_locking_code();

  const Process& process_;
  const File& agent_;
  const probes::Adapters* adapters_;
  std::vector<Region> regions_;
  uint64_t loader_state_ = 0;
  std::vector<SurveyedModule> modules_;
  Libc libc_;
  std::unique_ptr<elf::StackWalker> walker_;
};

}  // namespace stratrace::attach
