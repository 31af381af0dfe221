// Where a D script's output, messages and commands go.
#pragma once

#include "cli/dtrace_arguments.h"
#include "d/journal.h"
#include "support/file.h"

namespace stratrace::cli {

class DtraceConsole : public d::Console {
 public:
  explicit DtraceConsole(const DtraceArguments& arguments);

  void print(std::string_view text) override { output_.write(text); }
  void say(std::string_view line) override;
  void run_command(const std::string& command) override;
  void truncate_output() override;
  [[nodiscard]] bool is_terminal() const;

 private:
  // A session closes the tracer's own standard streams, for the program's sake.
  File stdin_;
  File stdout_;
  File output_;
};

}  // namespace stratrace::cli
