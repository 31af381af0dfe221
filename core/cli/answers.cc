// The subcommands that sum a recording up or convert it.
#include <unistd.h>

#include "cli/commands.h"
#include "cli/reading.h"
#include "exports/formats.h"
#include "report/focus.h"
#include "report/print.h"
#include "support/text.h"

namespace stratrace::cli {
namespace {

void replay_filtered(const Arguments& arguments, Replay& replay, stitch::EventSink& sink, bool progress,
                     const std::function<void()>& then = {}) {
  views::Filter filter(arguments.filter, sink);
  replay.into(arguments.filter == views::FilterOptions() ? sink : filter, progress, then);
  say_if_nothing_matched(arguments, filter);
}

// `then` has the report before the recording's closing lines are said.
void make_report(const Arguments& arguments, Replay& replay, bool& found,
                 const std::function<void(report::Report)>& then) {
  const ReportOptions& options = arguments.report;
  if (options.function) {
    report::Focus focus(*options.function, options.slowest);
    return replay_filtered(arguments, replay, focus, true, [&] {
      found |= focus.found();
      then(focus.report());
    });
  }
  found = true;
  report::Profile profile({arguments.filter.under.empty(), options.by.empty(), !options.by.empty()});
  replay_filtered(arguments, replay, profile, true, [&] {
    report::Report report = profile.report();
    if (options.by == "socket") report::Files::keep_sockets(report.tables.front());
    then(std::move(report));
  });
}

void sort(report::Report& report, const std::string& key) {
  for (report::Table& table : report.tables) {
    if (!table.measure.empty() && table.key != "layers" && table.column(key) < table.columns.size())
      table.rank_by(key);
  }
}

}  // namespace

int summarise(const Arguments& arguments) {
  const ReportOptions& options = arguments.report;
  Replay replay(arguments.input);
  std::optional<Replay> old_replay;
  if (options.old_input) old_replay.emplace(*options.old_input);
  views::TextOutput out(open_output(arguments, STDOUT_FILENO));

  bool found = false;
  std::optional<report::Report> old_report;
  if (old_replay) {
    make_report(arguments, *old_replay, found,
                [&](report::Report report) { sort(old_report.emplace(std::move(report)), options.sort); });
  }
  make_report(arguments, replay, found, [&](report::Report report) {
    if (!found) return;
    sort(report, options.sort);
    if (old_report) report = report::compare(*old_report, report);
    (options.json ? report::print_json : report::print_text)(out.buffer(), report, options.top);
    out.flush();
  });
  if (!found) {
    throw Error(fmt::format("--function {} never matched: no function of that name was called",
                            printable(*options.function)));
  }
  return 0;
}

int export_events(const Arguments& arguments) {
  const exports::Format& format =
      *std::find_if(std::begin(exports::kFormats), std::end(exports::kFormats),
                    [&](const auto& known) { return known.name == arguments.format; });
  Replay replay(arguments.input);
  File file = open_output(arguments, STDOUT_FILENO);
  const bool progress = arguments.output || is_off_screen(file);
  if (isatty(file.descriptor()) != 0 && !format.for_terminals)
    throw Error(fmt::format("the {} format is not for a terminal; name a file with -o", format.name), 2);
  replay_filtered(arguments, replay,
                  *format.make(std::move(file), {arguments.filter.under.empty(), replay.closing_lines()}),
                  progress);
  return 0;
}

}  // namespace stratrace::cli
