// Where a D script's output, messages and commands go.
#pragma once

#include <functional>

#include "cli/dtrace_arguments.h"
#include "d/journal.h"
#include "support/file.h"

namespace stratrace::cli {

class DtraceConsole : public d::Console {
 public:
  explicit DtraceConsole(const DtraceArguments& arguments);

  void print(std::string_view text) override;
  void say(std::string_view line) override;
  void run_command(const std::string& command) override;
  void truncate_output() override;
  [[nodiscard]] bool is_terminal() const;
  // Whether writing has failed, for any reason but that the reader has had enough.
  [[nodiscard]] bool failed() const { return failed_; }

  // Output and commands wait from the first of these until the second.
  void hold() { holding_ = true; }
  void release();

 private:
  // A session closes the tracer's own standard streams, for the program's sake.
  File stdin_;
  File stdout_;
  File output_;
  bool failed_ = false;
  bool holding_ = false;
  std::vector<std::function<void()>> held_;
};

}  // namespace stratrace::cli
