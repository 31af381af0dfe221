// The use of ftrace: a private instance where the kernel offers function_graph in one, or else the top level
// if nobody is using it.
//
// Each setting is written to a journal under /run before it is changed. The journal is locked for as long as
// the tracer lives, so one that is found unlocked was left by a tracer that was killed, and can be undone.
#pragma once

#include <string>

#include "support/file.h"

struct tracefs_instance;

namespace stratrace::kernel {

class TracefsClaim {
 public:
  // Throws Error, having changed nothing, if function_graph is not to be had.
  TracefsClaim();
  TracefsClaim(const TracefsClaim&) = delete;
  TracefsClaim& operator=(const TracefsClaim&) = delete;
  ~TracefsClaim();

  // Null for the top level.
  [[nodiscard]] tracefs_instance* instance() const { return instance_; }
  [[nodiscard]] std::string read(const std::string& file) const;
  void set(const std::string& file, const std::string& value);

 private:
  void claim_instance();
  void claim_top_level();
  void release();

  File mount_;
  File journal_;
  tracefs_instance* instance_ = nullptr;
};

// Undoes what killed tracers left in ftrace. Costs one failed system call if there is nothing.
void restore_abandoned_tracefs();

}  // namespace stratrace::kernel
