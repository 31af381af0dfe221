#include "cli/commands.h"
#include "support/error.h"
#include "support/file.h"

int main(int count, char** words) {
  using namespace stratrace;
  try {
    const std::optional<cli::Arguments> arguments = cli::parse(count, words);
    if (!arguments) return 0;
    switch (arguments->verb) {
      case cli::Verb::run: return cli::run(*arguments);
      case cli::Verb::record: return cli::record(*arguments);
      case cli::Verb::show: return cli::show(*arguments);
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
