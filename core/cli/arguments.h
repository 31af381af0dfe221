// The command line.
#pragma once

#include <optional>
#include <string>

#include "cli/dtrace_arguments.h"
#include "cli/report_options.h"
#include "flight/triggers.h"
#include "session/options.h"
#include "views/filter.h"
#include "views/truss.h"

namespace stratrace::cli {

enum class Verb : uint8_t { run, record, truss, show, report, export_events, doctor };

struct Arguments {
  Verb verb = Verb::run;
  session::Options trace;
  DtraceArguments scripts;  // That a recording is to serve.
  std::optional<uint64_t> max_size;
  std::optional<uint64_t> window;  // Of the flight recorder.
  std::vector<flight::Trigger> triggers;
  bool region = false;  // See wire/region.h.

  views::FilterOptions filter;
  bool startup = false;
  bool wall_clock = false;
  bool diffable = false;
  bool no_fold = false;
  bool no_pager = false;
  ReportOptions report;
  std::string format;
  views::TrussOptions truss;

  std::string input;
  std::optional<std::string> output;
};

// Nothing if the command line asked for help or the version, which have then been printed. Throws Error if it
// is wrong.
std::optional<Arguments> parse(int count, char** words);

}  // namespace stratrace::cli
