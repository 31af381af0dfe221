#include "cli/dtrace.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "cli/commands.h"
#include "cli/dtrace_console.h"
#include "cli/reading.h"
#include "providers/dispatcher.h"
#include "providers/recorded.h"
#include "session/session.h"
#include "stitch/stitcher.h"
#include "support/text.h"

namespace stratrace::cli {
namespace {

using Mode = DtraceArguments::Mode;

constexpr size_t kColumnSize = 64 << 10;
constexpr uint64_t kSecond = 1'000'000'000;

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
    if (arguments_.recording) {
      replay(dispatcher, *arguments_.recording);
    } else if (subject_.exists()) {
      trace(dispatcher);
    } else {
      run_alone(dispatcher);
    }
    if (output_closed_) return 0;
    return dispatcher.conclude();
  }

 private:
  void notice(const std::string& line) const {
    if (!script_.program().options.quiet) say(printable(line));
  }

  void say_what_matched() const {
    for (size_t source = 0; source < arguments_.inputs.size(); ++source) {
      const auto& [option, text] = arguments_.inputs[source];
      const size_t count = std::ranges::count(script_.probes(), source, &providers::Script::Listed::source);
      notice(fmt::format("{} '{}' matched {}", option == 's' ? "script" : "description",
                         option == 's' ? text : text.substr(0, text.find_first_of("{/;")),
                         d::counted(count, "probe")));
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
    for (const auto& [name, of_process, description, source, clause] : script_.probes()) {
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

  void trace(providers::Dispatcher& dispatcher) {
    options_.pids = subject_.pids;
    session::Session session(options_);
    stitch::Stitcher stitcher(dispatcher);
    bool launched = false;
    uint32_t target = 0;
    const int status = session.run({.blocks = stitcher,
                                    .column_size = kColumnSize,
                                    .live = true,
                                    .close = [&] { stitcher.finish(), output_closed_ = false; },
                                    .say = say_of_session,
                                    .ready =
                                        [&](uint32_t pid) {
                                          say_what_matched();
                                          dispatcher.start(target = pid);
                                          output_closed_ = !dispatcher.has_exited();
                                          launched = !dispatcher.has_exited() && !subject_.command.empty();
                                          return !dispatcher.has_exited();
                                        },
                                    .has_enough = [&] { return dispatcher.has_exited(); }});
    // dtrace kills what it launched. This lets it clean up, or decline.
    if (status < 0 && launched) kill(static_cast<pid_t>(target), SIGTERM);
    if (status < 0 || dispatcher.has_exited()) return;
    notice(WIFSIGNALED(status)
               ? fmt::format("pid {} terminated by SIG{}", target, signal_name(WTERMSIG(status)))
           : status != 0 ? fmt::format("pid {} exited with status {}", target, WEXITSTATUS(status))
                         : fmt::format("pid {} has exited", target));
  }

  static std::string signal_name(int number) {
    const char* name = sigabbrev_np(number);
    return name != nullptr ? name : std::to_string(number);
  }

  // A closing line speaks of `run`'s options.
  static void say_of_session(const std::string& line) {
    constexpr std::string_view kOption = "--native ";
    say(line.starts_with(kOption) ? "the pid probes of " + line.substr(kOption.size()) : line);
  }

  // With no process, only time passes.
  void run_alone(providers::Dispatcher& dispatcher) const {
    sigset_t stopping;
    sigemptyset(&stopping);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      if (signal != SIGHUP || std::signal(signal, SIG_IGN) != SIG_IGN) sigaddset(&stopping, signal);
      if (sigismember(&stopping, signal) != 0)
        sigprocmask(SIG_BLOCK, &stopping, nullptr), std::signal(signal, SIG_DFL);
    }
    say_what_matched();
    const auto start = std::chrono::steady_clock::now();
    dispatcher.start(0);
    for (bool stopped = false; true;) {
      const uint64_t now = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
      dispatcher.tick(now);
      if (stopped || dispatcher.has_exited()) return;
      const uint64_t wait = dispatcher.next_timer() - now;
      const timespec timeout{static_cast<time_t>(wait / kSecond), static_cast<long>(wait % kSecond)};
      stopped = sigtimedwait(&stopping, nullptr, &timeout) > 0;
    }
  }

  const DtraceArguments& arguments_;
  providers::Subject subject_{arguments_.command, arguments_.pids, arguments_.recording.has_value()};
  providers::Script script_;
  session::Options options_ = bare_session(subject_);
  bool output_closed_ = false;
};

}  // namespace

int dtrace(const DtraceArguments& arguments) {
  if (arguments.mode == Mode::version) {
    fmt::print("{}: Stratrace " STRATRACE_VERSION "\n", program_invocation_short_name);
    return 0;
  }
  if (arguments.mode == Mode::header || arguments.mode == Mode::object)
    throw Error("-h and -G are not supported", 2);
  return Run(arguments).run();
}

void capture_for(const DtraceArguments& arguments, session::Options& options) {
  providers::Subject subject(options.command, options.pids, false);
  d::Options lenient = arguments.options;
  lenient.destructive = true;  // Nothing is run.
  providers::Script(read_sources(arguments), arguments.operands, lenient, subject).prepare(options);
  options.pids = subject.pids;
  options.captures.settings = providers::describe_captures(options);
}

}  // namespace stratrace::cli
