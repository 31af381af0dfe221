// Which native functions the user asked for.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "probes/stacks_wanted.h"
#include "probes/usdt_selection.h"
#include "support/notes.h"
#include "wire/copy_rule.h"

namespace stratrace::probes {

inline constexpr size_t kNamesOfProgram = 3;

bool is_libc(const ModuleNames& names);
bool in_default_set(std::string_view name);
// `a.out` means the program.
bool module_matches(std::string_view glob, const ModuleNames& names);
// A C++ function may be named with or without its parameters.
bool function_matches(const std::string& glob, std::string_view name);

// What a D script needs at one end of the functions that a `MODULE:FUNCTION` glob matches.
struct NativeCapture {
  std::string glob;
  size_t arguments;
  wire::CopyList copies;
};

// What is wanted besides layers and functions, mostly by D scripts.
struct Captures {
  std::vector<NativeCapture> native;
  UsdtOptions usdt;
  wire::ContextWanted context;
  StacksWanted stacks;
  bool nothing_more = false;          // No one else reads the trace, so other arguments are left out.
  std::vector<std::string> settings;  // All this in words, for the recording's plan.
};

// The different lists that there are.
std::vector<wire::CopyList> copy_lists(const std::vector<NativeCapture>& captures);

// What is asked of a function.
struct Wish {
  bool wanted = false;
  size_t arguments = 0;
  uint32_t copy_lists = 0;  // A bit for each.
  bool stack = false;

  void add(const Wish& other) {
    *this = {wanted || other.wanted, std::max(arguments, other.arguments), copy_lists | other.copy_lists,
             stack || other.stack};
  }
};

struct NativeGlob {
  std::string module;
  std::string function;
  Wish wish;
  bool module_seen = false;
  bool matched = false;
};

class Selection {
 public:
  // With no `MODULE:FUNCTION` globs, the default set. Throws Error on a glob that can never match.
  Selection(bool enabled, const std::vector<std::string>& globs, const Captures& captures = {});

  class InModule {
   public:
    [[nodiscard]] bool empty() const { return !default_set_ && globs_.empty(); }
    // The default set is of exported functions, so it does not depend on debug files being installed.
    [[nodiscard]] bool wants_static_symbols() const { return !globs_.empty(); }
    // `name` is the symbol demangled.
    Wish wish_for(std::string_view symbol, std::string_view name);

   private:
    friend class Selection;
    bool default_set_ = false;
    std::vector<NativeGlob*> globs_;
  };

  InModule in_module(const ModuleNames& names);
  UsdtSelection& usdt() { return usdt_; }
  [[nodiscard]] bool enabled() const { return enabled_; }
  [[nodiscard]] bool has_globs() const { return !globs_.empty(); }
  [[nodiscard]] bool is_default() const {
    return enabled_ && !has_globs() && !is_for_script_ && !nothing_more_;
  }

  [[nodiscard]] bool is_for_script() const { return is_for_script_; }
  [[nodiscard]] bool wants_nothing_more() const { return nothing_more_; }

  // Reports the globs that matched nothing in the whole run.
  void note_unmatched(Notes& notes) const;

 private:
  bool enabled_;
  bool is_for_script_;
  bool nothing_more_;
  std::vector<NativeGlob> globs_;
  UsdtSelection usdt_;
};

}  // namespace stratrace::probes
