// Starting as much of the kernel's side as was asked for and is permitted, and noting what is not.
#pragma once

#include <optional>

#include "kernel/function_graph.h"
#include "kernel/kernel_source.h"
#include "session/conversation.h"
#include "session/launcher.h"
#include "session/options.h"

namespace stratrace::session {

class KernelSetup {
 public:
  // Sets what `control` tells agents about it. With no `launcher` the target is running already.
  KernelSetup(const Options& options, Control& control, const Launcher* launcher);

  // Null unless they are running.
  kernel::KernelSource* programs() { return programs_ ? &*programs_ : nullptr; }
  kernel::FunctionGraph* graph() { return graph_ ? &*graph_ : nullptr; }
  // "kernel", "inline" or "none".
  [[nodiscard]] std::string_view syscall_source() const { return syscall_source_; }

  void stop();

 private:
  void load_programs(const kernel::Wanted& wanted, Control& control, const Launcher* launcher);
  void start_graph(uint32_t depth, const Launcher& launcher);

  std::optional<kernel::KernelSource> programs_;
  std::optional<kernel::FunctionGraph> graph_;
  std::string_view syscall_source_ = "none";
};

}  // namespace stratrace::session
