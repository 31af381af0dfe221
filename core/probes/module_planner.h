// Turning the user's selection into patches for one executable or library.
#pragma once

#include <atomic>
#include <memory>
#include <ranges>

#include "patcher/patch_set.h"
#include "probes/function_table.h"
#include "probes/interpreters.h"
#include "probes/selection.h"

namespace stratrace::probes {

// What the planners of one run share.
struct Goals {
  Selection& selection;
  FunctionTable& functions;
  Adapters* adapters;                 // Null if the script layer is off.
  std::atomic<bool> inline_syscalls;  // Set once the kernel has refused, while plans are being guessed.
  Notes& notes;
  bool live = false;             // The patches go in and come out while the code is in use.
  std::string_view stored_plan;  // See stored_plan.h.
};

// One name for the code at an address.
struct Candidate {
  uint64_t address;
  elf::Symbol symbol;  // For an IFUNC, the resolver's.
  std::string name;    // Demangled.
  std::string module;
  bool wanted;
  bool in_libc;
  Wish wish;
};

// A function or a USDT probe that has no room for a jump, and so needs a uprobe.
struct Leftover {
  std::string name;
  uint64_t file_offset;
  uint32_t header;  // Of the record that stands for a hit.
  std::shared_ptr<const usdt_site> usdt;
  uint64_t semaphore_offset = 0;  // In the file too.
};

struct Plan {
  std::shared_ptr<const patcher::Relocatable> patches;  // Null if there is nothing to patch.
  std::shared_ptr<const patcher::PatchSet> set;         // What they came from, unless they were stored.
  std::vector<Leftover> leftovers;
  std::set<uint64_t> semaphores;  // Of the USDT probes that are patched.
};

class ModulePlanner {
 public:
  ModulePlanner(std::unique_ptr<elf::ElfFile> file, ModuleNames names, const Goals& goals);

  [[nodiscard]] const elf::ElfFile& file() const { return *file_; }
  [[nodiscard]] const std::string& name() const { return names_.front(); }
  [[nodiscard]] const std::optional<Interpreter>& interpreter() const { return interpreter_; }
  [[nodiscard]] std::optional<uint32_t> adapter() const { return adapter_; }

  // The IFUNCs to resolve before planning. Only the process itself can say what code each stands for.
  [[nodiscard]] const std::vector<Candidate>& ifuncs() const { return ifuncs_; }

  // One name for each function that is wanted.
  [[nodiscard]] std::vector<std::string> wanted_names();

  // What one process has to say about its copy of the module.
  struct Particulars {
    std::vector<Candidate> resolved;  // The IFUNCs, of any module, whose code is in this one.
    std::set<uint64_t> untouchable;
    std::vector<uint64_t> diverted;  // See wire::Diversion.
  };
  const Plan& plan(const Particulars& particulars);
  // Makes the plan that a process is likely to need, unless only the process can say what that is.
  void guess_plan() {
    if (ifuncs_.empty() || !goals_.selection.has_globs()) plan({});
  }
  // Whether plan() will return within a millisecond or two.
  [[nodiscard]] bool is_quick(const Particulars& particulars);

 private:
  [[nodiscard]] auto symbols() const {
    return std::array{std::span(file_->exported_symbols()), std::span(static_symbols_)} | std::views::join;
  }
  std::vector<Candidate> choose(elf::Symbol::Type type);
  const std::vector<Candidate>& functions();
  patcher::CodeMap& code(const std::vector<Candidate>& resolved);
  [[nodiscard]] bool patches_syscalls() const;
  [[nodiscard]] const std::vector<uint64_t>& possible_syscalls() const;
  using Key = std::tuple<std::vector<uint64_t>, std::set<uint64_t>, std::vector<uint64_t>, bool>;
  [[nodiscard]] Key key_of(const Particulars& particulars) const;
  [[nodiscard]] std::optional<Plan> stored_plan(const Key& key) const;
  Plan make_plan(Particulars particulars, bool syscalls);
  void add_probe(std::span<const Candidate* const> names, const std::set<uint64_t>& unpatchable,
                 patcher::Actions& actions);
  void add_usdt_probes(patcher::CodeMap& map, patcher::Actions& actions) const;
  void finish_usdt_probes(const patcher::Actions& patched, const patcher::Actions& refused, Plan& plan) const;
  std::vector<Leftover> leftovers_of(const patcher::Actions& refused,
                                     std::span<const Candidate* const> candidates);

  std::unique_ptr<elf::ElfFile> file_;
  ModuleNames names_;
  const Goals& goals_;
  Selection::InModule chosen_;
  std::optional<Interpreter> interpreter_;
  std::optional<uint32_t> adapter_;
  std::vector<elf::Symbol> static_symbols_;
  std::optional<std::vector<Candidate>> functions_;  // A stored plan does without them.
  std::vector<Candidate> ifuncs_;
  std::vector<UsdtProbe> usdt_;
  std::optional<patcher::CodeMap> code_;
  mutable std::optional<std::vector<uint64_t>> possible_syscalls_;
  // Most processes resolve IFUNCs alike and have no breakpoints, and so share one plan.
  std::map<Key, Plan> plans_;
};

// libc or the loader.
bool is_runtime(const ModuleNames& names);

// The functions of a file that a `MODULE:FUNCTION` glob selects. None if it is not an ELF file.
std::vector<std::string> list_functions(const std::string& path, const ModuleNames& names,
                                        const std::string& glob);

}  // namespace stratrace::probes
