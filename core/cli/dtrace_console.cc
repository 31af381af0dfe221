#include "cli/dtrace_console.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "cli/commands.h"
#include "support/child.h"
#include "support/text.h"

namespace stratrace::cli {
namespace {

// As with dtrace, -o adds to the file.
File open_to_append(const std::string& path, const DtraceArguments& arguments) {
  std::vector<std::string> inputs = arguments.command;
  inputs.push_back(arguments.recording.value_or(""));
  for (const auto& input : arguments.inputs) inputs.push_back(input.text);
  for (const std::string& input : inputs) {
    std::error_code absent;
    if (std::filesystem::is_regular_file(input, absent) && std::filesystem::equivalent(path, input, absent))
      throw Error(
          fmt::format("-o {} would write into a file that is being read; name another", printable(path)), 2);
  }
  return File(checked(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR),
                      "open the output file " + printable(path)),
              path);
}

}  // namespace

DtraceConsole::DtraceConsole(const DtraceArguments& arguments)
    : stdin_(File::open_for_reading("/dev/null")),
      stdout_(File::duplicate(STDOUT_FILENO, "stdout")),
      output_(arguments.output ? open_to_append(*arguments.output, arguments)
                               : File::duplicate(STDOUT_FILENO, "stdout")) {}

void DtraceConsole::print(std::string_view text) {
  if (holding_) return held_.push_back([this, kept = std::string(text)] { print(kept); });
  try {
    output_.write(text);
  } catch (const Error&) {
    failed_ = true;
    throw;
  }
}

void DtraceConsole::release() {
  holding_ = false;
  for (const auto& work : std::exchange(held_, {})) work();
}

void DtraceConsole::say(std::string_view line) { cli::say(printable(line)); }

void DtraceConsole::run_command(const std::string& command) {
  if (holding_) return held_.push_back([this, command] { run_command(command); });
  run_child({"/bin/sh", "-c", command}, {stdin_.descriptor(), stdout_.descriptor(), STDERR_FILENO});
}

// Only a file can be truncated, and for anything else there is nothing to do.
void DtraceConsole::truncate_output() {
  if (ftruncate(output_.descriptor(), 0) == 0) lseek(output_.descriptor(), 0, SEEK_SET);
}

bool DtraceConsole::is_terminal() const { return isatty(output_.descriptor()) != 0; }

}  // namespace stratrace::cli
