// Running a D script as things happen.
#pragma once

#include "cli/dtrace_console.h"
#include "providers/dispatcher.h"

namespace stratrace::cli {

// Each way of running fires BEGIN, and returns when it is time for END.
struct LiveRun {
  // Returns false if the output has failed or been closed, and so END is not due.
  [[nodiscard]] bool trace(session::Options options) const;
  // With no process, only time passes.
  void run_alone() const;

  providers::Dispatcher& dispatcher;
  DtraceConsole& console;
  std::function<void()> announce;  // Called once the probes are on.
  std::function<void(const std::string& line)> notice;
};

}  // namespace stratrace::cli
