#include <fcntl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/dtrace.h"
#include "cli/dtrace_build.h"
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
    // Through links of these names, it stands in for DTrace's commands.
    const std::string_view name = program_invocation_short_name;
    std::vector<char*> all(words, words + count);
    if (name == "dtruss") all.insert(all.begin() + 1, const_cast<char*>("truss"));
    if (name == "dtrace" || (count > 1 && cli::is_dtrace_command_line(std::span(all).subspan(1)))) {
      const cli::DtraceArguments arguments = cli::parse_dtrace(all);
      using enum cli::DtraceArguments::Mode;
      return arguments.mode == header || arguments.mode == object ? cli::build_for_providers(arguments)
                                                                  : cli::dtrace(arguments);
    }
    const std::optional<cli::Arguments> arguments = cli::parse(static_cast<int>(all.size()), all.data());
    if (!arguments) return 0;
    switch (arguments->verb) {
      case cli::Verb::run: return cli::run(*arguments);
      case cli::Verb::record:
        return arguments->region ? cli::record_region(*arguments) : cli::record(*arguments);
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
