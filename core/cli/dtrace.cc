#include "cli/dtrace.h"

#include <algorithm>

#include "cli/commands.h"
#include "cli/dtrace_live.h"
#include "cli/reading.h"
#include "providers/dispatcher.h"
#include "providers/recorded.h"
#include "session/session.h"
#include "stitch/stitcher.h"
#include "support/text.h"

namespace stratrace::cli {
namespace {

using Mode = DtraceArguments::Mode;

// A session that traces nothing, until a script asks.
session::Options bare_session(const providers::Subject& subject) {
  session::Options options;
  options.command = subject.command;
  options.pids = subject.pids;
  options.script_layer = options.native_layer = options.syscall_layer = options.kernel_layer = false;
  options.captures.nothing_more = true;
  options.like_dtrace = true;
  return options;
}

class Run {
 public:
  explicit Run(const DtraceArguments& arguments)
      : arguments_(arguments),
        script_(read_sources(arguments), arguments.operands, arguments.options, subject_) {}

  int run() {
    if (arguments_.mode != Mode::compile) script_.require_target(arguments_.mode == Mode::list);
    if (arguments_.mode != Mode::list) script_.prepare(options_);
    if (arguments_.mode == Mode::compile) return 0;
    DtraceConsole console(arguments_);
    providers::Dispatcher dispatcher(script_, console);
    if (console.is_terminal()) dispatcher.machine().protect_terminal();
    if (arguments_.mode == Mode::list) return list(dispatcher, console);
    if (script_.program().clauses.empty() && !script_.program().options.allow_no_probes)
      throw Error("no probes specified");
    options_.pids = subject_.pids;
    const LiveRun live{dispatcher, console, [this] { say_what_matched(); },
                       [this](const auto& line) { notice(line); }};
    if (arguments_.recording) {
      replay(dispatcher, *arguments_.recording);
    } else if (!subject_.exists()) {
      live.run_alone();
    } else if (!live.trace(options_)) {
      return console.failed() ? 1 : 0;
    }
    return dispatcher.conclude();
  }

 private:
  void notice(const std::string& line) const {
    if (!script_.program().options.quiet) say(printable(line));
  }

  void say_what_matched() const {
    for (size_t source = 0; source < arguments_.inputs.size(); ++source) {
      const auto& [option, text] = arguments_.inputs[source];
      notice(fmt::format("{} '{}' matched {}", option == 's' ? "script" : "description",
                         option == 's' ? text : text.substr(0, text.find_first_of("{/;")),
                         d::counted(script_.probe_count(source), "probe")));
    }
  }

  int list(providers::Dispatcher& dispatcher, d::Console& console) {
    uint32_t target = subject_.pids.empty() ? 0 : subject_.pids.front();
    // As with dtrace, the process is created and never runs.
    if (!subject_.command.empty()) {
      stitch::Stitcher unused(dispatcher);
      session::Session(options_).run(
          {.blocks = unused, .say = say, .ready = [&](uint32_t pid) { return target = pid, false; }});
    }
    static constexpr char kLine[] = "{:>5} {:>10} {:>17} {:>33} {}\n";
    std::string out = fmt::format(kLine, "ID", "PROVIDER", "MODULE", "FUNCTION", "NAME");
    for (const auto& [name, of_process, description, clause] : script_.probes()) {
      const uint32_t pid = description->pid != 0 ? description->pid : target;
      out += fmt::format(kLine, dispatcher.probe(name, of_process).id,
                         name.provider + (of_process && pid != 0 ? std::to_string(pid) : ""),
                         printable(name.module), printable(name.function), name.name);
    }
    console.print(out);
    return 0;
  }

  void replay(providers::Dispatcher& dispatcher, const std::string& path) {
    Replay recording(path);
    dispatcher.check_plan = [&](const stitch::Plan& plan) {
      if (const auto missing = providers::first_missing(options_, plan.settings)) {
        throw Error(
            printable(fmt::format("{} cannot run this script: [D_NOT_RECORDED] it lacks {}; record it with "
                                  "`stratrace record -s SCRIPT`",
                                  path, *missing)));
      }
      say_what_matched();
    };
    recording.into(dispatcher, false);
  }

  const DtraceArguments& arguments_;
  providers::Subject subject_{arguments_.command, arguments_.pids, arguments_.recording.has_value(),
                              arguments_.mode == Mode::list};
  providers::Script script_;
  session::Options options_ = bare_session(subject_);
};

}  // namespace

int dtrace(const DtraceArguments& arguments) {
  if (arguments.mode == Mode::version) {
    fmt::print("{}: Stratrace " STRATRACE_VERSION "\n", program_invocation_short_name);
    return 0;
  }
  try {
    return Run(arguments).run();
  } catch (const Error& error) {
    throw Error(error.what(), error.exit_status() == 2 ? 2 : 1);  // dtrace fails with no other status.
  }
}

void capture_for(const DtraceArguments& arguments, session::Options& options) {
  providers::Subject subject(options.command, options.pids, false);
  d::Options lenient = arguments.options;
  lenient.destructive = true;  // Nothing is run.
  providers::Script(read_sources(arguments), arguments.operands, lenient, subject).prepare(options);
  options.pids = subject.pids;
  // Copies of stacks can be read only beside the program's files, which a recording must not need.
  if (!std::exchange(options.captures.stacks, {}).sample_intervals.empty())
    throw Error("a recording cannot hold the samples of profile probes; run the script with -c or -p", 2);
  options.captures.settings = providers::describe_captures(options);
}

}  // namespace stratrace::cli
