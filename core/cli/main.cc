#include <fcntl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/dtrace.h"
#include "support/error.h"
#include "support/file.h"

namespace {

// Otherwise one of the tracer's own files could land on a standard stream that is closed. The program still
// finds it closed.
void fill_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

}  // namespace

int main(int count, char** words) {
  using namespace stratrace;
  fill_standard_streams();
  try {
    const std::span all(words, count);
    if (count > 1 && cli::is_dtrace_command_line(all.subspan(1))) return cli::dtrace(cli::parse_dtrace(all));
    const std::optional<cli::Arguments> arguments = cli::parse(count, words);
    if (!arguments) return 0;
    switch (arguments->verb) {
      case cli::Verb::run: return cli::run(*arguments);
      case cli::Verb::record: return cli::record(*arguments);
      case cli::Verb::truss: return cli::truss(*arguments);
      case cli::Verb::show: return cli::show(*arguments);
      case cli::Verb::report: return cli::summarise(*arguments);
      case cli::Verb::export_events: return cli::export_events(*arguments);
      case cli::Verb::doctor: return cli::doctor();
    }
  } catch (const OutputClosed&) {
    return 0;  // The reader has had all it wanted.
  } catch (const Error& error) {
    cli::say(error.what());
    return error.exit_status();
  } catch (const std::exception& error) {
    cli::say(error.what());
  }
  return 1;
}
