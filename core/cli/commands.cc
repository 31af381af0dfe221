#include "cli/commands.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "cli/dtrace.h"
#include "cli/reading.h"
#include "flight/flight_recorder.h"
#include "session/session.h"
#include "stitch/stitcher.h"
#include "support/text.h"
#include "views/repeats.h"

namespace stratrace::cli {
namespace {

constexpr size_t kLiveColumnSize = 128 << 10;

bool wants_colour(const File& file) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(file.descriptor()) != 0 && (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

// The flow trace behind the VIEW options.
class FlowView {
 public:
  FlowView(const Arguments& arguments, File file, bool colour, bool live)
      : arguments_(arguments),
        style_{colour, arguments.wall_clock, arguments.diffable},
        // A start-up that passes --under or --slower-than was asked for.
        flow_(std::move(file), style_,
              !arguments.startup && arguments.filter.under.empty() && arguments.filter.slower_than == 0,
              live),
        repeats_(flow_),
        lines_(live || arguments.no_fold ? static_cast<stitch::EventSink&>(flow_) : repeats_),
        filter_(arguments.filter, lines_) {}

  stitch::EventSink& sink() {
    if (arguments_.filter == views::FilterOptions()) return lines_;
    return filter_;
  }

  void say_if_nothing_matched() const { cli::say_if_nothing_matched(arguments_, filter_); }

 private:
  const Arguments& arguments_;
  views::FlowStyle style_;
  views::Flow flow_;
  views::Repeats repeats_;
  stitch::EventSink& lines_;
  views::Filter filter_;
};

// Ends as the program's first process did.
int exit_like(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    const int signal = WTERMSIG(wait_status);
    prctl(PR_SET_DUMPABLE, 0);  // The program's core file is the one that matters.
    std::signal(signal, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    std::raise(signal);
    return 128 + signal;
  }
  return WEXITSTATUS(wait_status);
}

int record_newest(const Arguments& arguments, session::Session& session) {
  const std::string& path = *arguments.output;
  if (std::filesystem::exists(path) &&
      !std::filesystem::is_regular_file(std::filesystem::symlink_status(path)))
    throw Error(fmt::format("-o {} is not a regular file, which --last needs", path), 2);
  // A file that cannot be written must not come to light only when it is needed.
  open_output(arguments, -1);
  std::filesystem::remove(path);
  flight::FlightRecorder recorder(path, *arguments.window, arguments.triggers, say);
  return exit_like(
      session.run({.blocks = recorder,
                   .column_size = recorder.column_size(),
                   .live = false,
                   .close = [&] { recorder.close(); },
                   .say = say,
                   .flushed = [&](uint64_t time, bool asked) { recorder.flushed(time, asked); }}));
}

}  // namespace

File open_output(const Arguments& arguments, int standard_stream) {
  if (!arguments.output)
    return File::duplicate(standard_stream, standard_stream == STDOUT_FILENO ? "stdout" : "stderr");
  const std::string& path = *arguments.output;
  std::error_code absent;
  if (std::filesystem::equivalent(path, arguments.input, absent) ||
      std::filesystem::equivalent(path, arguments.report.old_input.value_or(""), absent)) {
    throw Error(fmt::format("-o {} would overwrite the recording; name another file", path), 2);
  }
  std::vector<std::string> words = arguments.trace.command;
  for (const auto& script : arguments.scripts.inputs) words.push_back(script.text);
  for (const std::string& word : words) {
    if (std::filesystem::is_regular_file(word, absent) && std::filesystem::equivalent(path, word, absent)) {
      throw Error(fmt::format("-o {} would overwrite a file that the command names; name another file", path),
                  2);
    }
  }
  return File::create_private(path);
}

void say_if_nothing_matched(const Arguments& arguments, const views::Filter& filter) {
  if (arguments.filter.under.empty() || filter.found_under()) return;
  say(fmt::format("--under {} never matched: no function of that name was called",
                  printable(arguments.filter.under.front())));
}

void say(std::string_view line) {
  try {
    File::duplicate(STDERR_FILENO, "stderr")
        .write(fmt::format("{}: {}\n", program_invocation_short_name, line));
  } catch (const std::exception&) {
    return;  // There is nowhere left to say so.
  }
}

int run(const Arguments& arguments) {
  session::Session session(arguments.trace);
  File file = open_output(arguments, STDERR_FILENO);
  const bool colour = wants_colour(file);
  FlowView view(arguments, std::move(file), colour, true);
  stitch::Stitcher stitcher(view.sink());
  const auto close = [&] {
    stitcher.finish();
    view.say_if_nothing_matched();
  };
  return exit_like(session.run({stitcher, kLiveColumnSize, true, close, say}));
}

int record(const Arguments& arguments) {
  session::Options options = arguments.trace;
  if (!arguments.scripts.inputs.empty()) capture_for(arguments.scripts, options);
  session::Session session(options);
  if (arguments.window) return record_newest(arguments, session);
  recording::RecordingWriter writer(open_output(arguments, -1), arguments.max_size);
  return exit_like(session.run({writer, writer.column_size(), false, [&] { writer.close(); }, say}));
}

int truss(const Arguments& arguments) {
  const views::TrussOptions& wanted = arguments.truss;
  session::Options options = arguments.trace;
  options.native_layer = false;
  options.kernel_layer = wanted.on_cpu;
  options.script_lines = true;
  options.agent_is_optional = true;
  options.detail = {true, wanted.stacks, wanted.only};
  session::Session session(options);
  views::Truss view(open_output(arguments, STDERR_FILENO), wanted);
  stitch::Stitcher stitcher(view);
  return exit_like(session.run({stitcher, kLiveColumnSize, true, [&] { stitcher.finish(); }, say}));
}

int show(const Arguments& arguments) {
  Replay replay(arguments.input);
  File file = open_output(arguments, STDOUT_FILENO);
  const bool interactive = tcgetpgrp(file.descriptor()) == getpgrp();
  const bool colour = wants_colour(file);
  const bool progress = is_off_screen(file);
  if (interactive && !arguments.output && !arguments.no_pager) {
    start_pager();
    file = open_output(arguments, STDOUT_FILENO);
  }
  FlowView view(arguments, std::move(file), colour, false);
  replay.into(view.sink(), progress);
  view.say_if_nothing_matched();
  return 0;
}

}  // namespace stratrace::cli
