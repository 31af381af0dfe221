// Which native functions the user asked for.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/notes.h"

namespace stratrace::probes {

// The names that a module goes by: as it was loaded first, then its file's, then for a program its argv[0].
using ModuleNames = std::vector<std::string>;

bool is_libc(const ModuleNames& names);

struct NativeGlob {
  std::string module;
  std::string function;
  bool module_seen = false;
  bool matched = false;
};

class Selection {
 public:
  // With no `MODULE:FUNCTION` globs, the default set. Throws Error on a glob that can never match.
  Selection(bool enabled, const std::vector<std::string>& globs);

  class InModule {
   public:
    [[nodiscard]] bool empty() const { return !default_set_ && globs_.empty(); }
    // The default set is of exported functions, so it does not depend on debug files being installed.
    [[nodiscard]] bool wants_static_symbols() const { return !globs_.empty(); }
    // `name` is the symbol demangled.
    bool wants(std::string_view symbol, std::string_view name);

   private:
    friend class Selection;
    bool default_set_ = false;
    std::vector<NativeGlob*> globs_;
  };

  InModule in_module(const ModuleNames& names);
  [[nodiscard]] bool enabled() const { return enabled_; }
  [[nodiscard]] bool has_globs() const { return !globs_.empty(); }

  // Reports the globs that matched nothing in the whole run.
  void note_unmatched(Notes& notes) const;

 private:
  bool enabled_;
  std::vector<NativeGlob> globs_;
};

}  // namespace stratrace::probes
