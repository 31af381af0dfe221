#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <climits>

#include "cli/quantities.h"
#include "exports/formats.h"
#include "flight/flight_recorder.h"
#include "providers/recorded.h"
#include "recording/recording_file.h"
#include "support/error.h"
#include "support/text.h"
#include "views/portable.h"
#include "wire/region.h"

namespace stratrace::cli {
namespace {

using Strings = std::vector<std::string>;

template <typename T>
CLI::Option* add_repeatable(CLI::App& app, const std::string& name, std::vector<T>& values,
                            const std::string& type, const std::string& help) {
  return app.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& type,
                      const std::string& help, const std::function<void(const std::string&)>& take) {
  return app.add_option_function<std::string>(name, take, help)->type_name(type);
}

void add_target(CLI::App& app, session::Options& options) {
  add_text(app, "--syscalls", "SOURCE", "Where system calls come from; by default, the kernel if it permits",
           [&](const std::string& source) {
             options.syscall_source =
                 source == "kernel" ? session::SyscallSource::kernel : session::SyscallSource::in_process;
           })
      ->check(CLI::IsMember({"kernel", "inline"}));
  add_text(app, "--duration", "TIME", "Stop tracing after this long; the program runs on",
           [&](const std::string& text) {
             options.duration = std::chrono::nanoseconds(parse_duration("--duration", text));
           });
  add_text(app, "--user", "NAME", "Launch the program as this user",
           [&](const std::string& name) { options.user = name; });
  CLI::Option* pids =
      add_repeatable(app, "-p", options.pids, "PID", "Attach to this running process, in place of a command")
          ->check(CLI::PositiveNumber.description(""));
  app.add_flag("--children", options.children, "Attach to its existing descendants too")->needs(pids);
  app.add_option("--ready-fd", options.ready_descriptor, "Write a byte to this descriptor once attached")
      ->type_name("N")
      ->needs(pids);
  add_text(app, "--on-full", "ACTION",
           "When the tracer falls behind; by default, wait if launched and drop if attached",
           [&](const std::string& action) { options.drop_when_full = action == "drop"; })
      ->check(CLI::IsMember({"wait", "drop"}));
}

void add_scripts(CLI::App& app, DtraceArguments& scripts) {
  const auto add_input = [&](char option, const std::string& type, const std::string& help) {
    add_text(app, {'-', option}, type, help, [&scripts, option](const std::string& text) {
      scripts.inputs.push_back({option, text});
    })->trigger_on_parse();
  };
  add_input('s', "SCRIPT", "Capture all that this D script needs, so that -r can run it");
  add_input('n', "CLAUSES", "The same for D clauses");
  add_repeatable(app, "--arg", scripts.operands, "VALUE", "The D script's next macro argument");
  app.add_flag("-C", scripts.preprocess, "Run the C preprocessor on the D script");
}

void add_recording(CLI::App& app, Arguments& arguments) {
  const auto add_size = [&](const std::string& name, std::optional<uint64_t>& size, uint64_t smallest,
                            const std::string& help) {
    return add_text(app, name, "SIZE", help, [name, &size, smallest](const std::string& text) {
      size = parse_size(name, text);
      if (*size < smallest) throw Error(fmt::format("{} must be at least {}K", name, smallest >> 10), 2);
    });
  };
  CLI::Option* limit = add_size("--max-size", arguments.max_size, recording::RecordingWriter::kSmallestLimit,
                                "Stop recording at this size; the program runs on");
  CLI::Option* last = add_size("--last", arguments.window, flight::FlightRecorder::kSmallestWindow,
                               "Keep only the newest events, and write them at the end or on SIGUSR1")
                          ->excludes(limit);
  app.add_option_function<Strings>(
         "--trigger",
         [&](const Strings& triggers) {
           for (const std::string& text : triggers) {
             const size_t colon = text.rfind(':');
             if (colon == 0 || colon == std::string::npos ||
                 std::isalpha(static_cast<unsigned char>(text[colon + 1])) != 0)
               throw Error(
                   fmt::format("--trigger {}: expected NAME:DURATION, such as handle:250ms", printable(text)),
                   2);
             arguments.triggers.push_back(
                 {text.substr(0, colon), parse_duration("--trigger", text.substr(colon + 1))});
           }
         },
         "Write them also when a call of this function takes longer")
      ->type_name("NAME:DURATION")
      ->allow_extra_args(false)
      ->needs(last);
  app.add_flag("--no-strings", arguments.trace.no_strings,
               "Keep paths, arguments and other text of the program's out");
}

void add_selection(CLI::App& app, session::Options& options) {
  app.add_option_function<Strings>(
         "--layers",
         [&](const Strings& layers) {
           const auto has = [&](const char* layer) { return std::ranges::contains(layers, layer); };
           options.script_layer = has("script");
           options.native_layer = has("native");
           options.syscall_layer = has("syscall");
           options.kernel_layer = has("kernel");
         },
         "Layers to trace; by default, all that are available")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST")
      ->check(CLI::IsMember({"script", "native", "syscall", "kernel"}));
  add_repeatable(app, "--native", options.native_globs, "MODULE:FUNCTION",
                 "Native functions to trace, as globs, in place of the default set");
  app.add_option_function<Strings>(
         "--usdt",
         [&](const Strings& texts) {
           std::ranges::transform(texts, std::back_inserter(options.captures.usdt.requests),
                                  probes::parse_usdt_request);
         },
         "USDT probes to trace, as globs, in place of those that were declared with Stratrace")
      ->allow_extra_args(false)
      ->type_name("PROVIDER:PROBE");
  add_repeatable(app, "--script", options.script_globs, "GLOB", "Script functions to trace, by name or file");
  add_repeatable(app, "--skip", options.skip_globs, "GLOB", "Script functions to leave out, by name or file");
  app.add_flag("--ruby-blocks", options.ruby.blocks, "Trace Ruby's blocks as well as its methods");
  app.add_flag("--ruby-operators", options.ruby.operators,
               "Trace the operators and attribute readers that Ruby runs inline");
  app.add_flag("--ruby-c-methods", options.ruby.c_methods, "With -p, trace Ruby's C methods too");
  app.add_flag("--ruby-yjit", options.ruby.under_yjit,
               "With -p, trace Ruby's methods even though YJIT is on");
  app.add_option("--kernel-depth", options.kernel_depth,
                 "Trace kernel functions this many levels below each system call")
      ->type_name("N")
      ->check(CLI::Range(0U, 1000U).description(""));
  add_target(app, options);
}

void add_truss(CLI::App& app, Arguments& arguments) {
  views::TrussOptions& truss = arguments.truss;
  app.add_flag_callback(
      "-a",
      [&truss] {
        truss.counts = truss.relative = truss.elapsed = truss.follow = truss.ids = truss.on_cpu = true;
      },
      "All of -c -d -e -f -l -o");
  app.add_flag("-c", truss.counts, "Print how often each call was made, at the end");
  app.add_flag("-d", truss.relative, "Print the time since the start, in microseconds");
  app.add_flag("-e", truss.elapsed, "Print each call's elapsed time, in microseconds");
  app.add_flag("-f", truss.follow, "Show children too");
  app.add_flag("-l", truss.ids, "Print process and thread ids");
  app.add_flag("-o", truss.on_cpu, "Print each call's time on the CPU, in microseconds");
  app.add_flag("-s", truss.stacks, "Print each call's stack, with script and native frames");
  app.add_option_function<Strings>(
         "-t",
         [&truss](const Strings& names) {
           for (const std::string& name : names) {
             const syscalls::Syscall* call = syscalls::find(name);
             if (call == nullptr)
               throw Error(fmt::format("-t {}: there is no such system call", printable(name)), 2);
             truss.only.push_back(call->number);
           }
         },
         "Show only these calls")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("SYSCALL");
  app.add_flag("--failed", truss.failed, "Show only calls that fail");
  add_text(app, "--output", "FILE", "Write here rather than to stderr",
           [&](const std::string& path) { arguments.output = path; });
  add_target(app, arguments.trace);
}

// The VIEW options that leave the tree balanced and its times whole.
void add_subtrees(CLI::App& app, views::FilterOptions& filter) {
  add_repeatable(app, "--under", filter.under, "NAME", "Show only this function's subtrees");
  add_repeatable(app, "--hide", filter.hide, "GLOB", "Leave out these functions, but not what they call");
  add_repeatable(app, "--pid", filter.pids, "PID", "Show only this process");
}

void add_report(CLI::App& app, Arguments& arguments) {
  ReportOptions& report = arguments.report;
  add_subtrees(app, arguments.filter);
  CLI::Option* function =
      app.add_option("--function", report.function, "This function's callers, callees and slowest calls")
          ->type_name("NAME");
  app.add_option("--slowest", report.slowest, "How many of its slowest calls to draw; by default 3")
      ->type_name("N")
      ->check(CLI::Range(0, 100).description(""))
      ->needs(function);
  // Descriptors are followed from the calls that open them, so all calls must pass.
  add_text(app, "--by", "WHAT", "Rank files and sockets, or sockets alone, rather than functions",
           [&](const std::string& what) { report.by = what; })
      ->check(CLI::IsMember({"file", "socket"}))
      ->excludes(function, "--under", "--hide", "--pid");
  app.add_option("--diff", report.old_input, "Compare this recording with FILE")->type_name("OLD");
  app.add_option("--sort", report.sort, "Rank by this column")
      ->type_name("KEY")
      ->check(CLI::IsMember({"self", "total", "calls", "p99"}));
  app.add_option("--top", report.top, "Rows in each table")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""));
  app.add_flag("--json", report.json, "Write JSON, with times in nanoseconds");
}

void add_show(CLI::App& app, Arguments& arguments) {
  app.add_flag("--no-fold", arguments.no_fold, "Print every one of a run of like calls");
  app.add_flag("--no-pager", arguments.no_pager, "Do not page on a terminal");
  app.add_flag_callback(
      "--diffable",
      [&arguments] {
        arguments.diffable = true;
        arguments.filter.hide_marks.assign(std::begin(views::kChanceMarks), std::end(views::kChanceMarks));
      },
      "Leave out times, ids and addresses, to compare two runs with diff");
}

void add_view(CLI::App& app, Arguments& arguments) {
  views::FilterOptions& filter = arguments.filter;
  const auto add_duration = [&](const std::string& name, uint64_t& value, const std::string& help) {
    add_text(app, name, "TIME", help,
             [name, &value](const std::string& text) { value = parse_duration(name, text); });
  };
  add_subtrees(app, filter);
  add_duration("--slower-than", filter.slower_than, "Show only calls that take at least this long");
  app.add_option("--depth", filter.depth, "Show only this many levels")
      ->type_name("N")
      ->check(CLI::Range(1U, ~0U).description(""));
  add_repeatable(app, "--tid", filter.tids, "TID", "Show only this thread");
  add_duration("--since", filter.since, "Show nothing before this time from the start");
  add_duration("--until", filter.until, "Show nothing after this time from the start");
  app.add_flag("--wall-clock", arguments.wall_clock, "Show the date and time of day");
  app.add_flag("--startup", arguments.startup, "Unfold the interpreter's own start-up");
}

// Whether the word after `word` is its value. Short options may be bundled, as in `-ft open` or `-ftopen`.
bool value_follows(const CLI::App& verb, const std::string& word) {
  const auto takes_value = [&](const std::string& name) {
    const CLI::Option* option = verb.get_option_no_throw(name);
    return option != nullptr && option->get_expected_min() > 0;
  };
  if (word.starts_with("--")) return takes_value(word);
  const auto first =
      std::find_if(word.begin() + 1, word.end(), [&](char letter) { return takes_value({'-', letter}); });
  return first != word.end() && first + 1 == word.end();
}

// Options end at the first word of the command, or at `--`. Removes the command from `words`.
Strings take_command(const CLI::App& verb, Strings& words) {
  auto word = words.begin() + 1;
  for (; word != words.end() && word->starts_with('-') && *word != "--"; ++word) {
    if (value_follows(verb, *word) && word + 1 != words.end()) ++word;
  }
  Strings command(word + (word != words.end() && *word == "--" ? 1 : 0), words.end());
  words.erase(word, words.end());
  return command;
}

// CLI11 never sees the command, so its usage line would leave that out.
struct Help : CLI::Formatter {
  std::string make_usage(const CLI::App* verb, std::string name) const override {
    if (verb->get_option_no_throw("-p") == nullptr) return CLI::Formatter::make_usage(verb, name);
    return fmt::format("Usage: {} [OPTIONS] (COMMAND... | -p PID)\n", name);
  }
};

}  // namespace

std::optional<Arguments> parse(int count, char** words) {
  Arguments arguments;
  CLI::App app(
      "Stratrace follows a Perl, Python or Ruby program through libc into the kernel, as one indented trace.",
      "stratrace");
  app.set_version_flag("--version", "stratrace " STRATRACE_VERSION);
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<Help>());
  app.get_formatter()->column_width(34);
  const auto add_verb = [&](const std::string& name, Verb verb, const std::string& help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&arguments, verb] { arguments.verb = verb; });
  };
  const auto add_output = [&](CLI::App& verb, const std::string& help) {
    return add_text(verb, "-o,--output", "FILE", help,
                    [&](const std::string& path) { arguments.output = path; });
  };
  const auto add_input = [&](CLI::App& verb) {
    verb.add_option("FILE", arguments.input, "A recording")->type_name("")->required();
  };

  CLI::App& run = add_verb("run", Verb::run, "Run COMMAND..., or attach with -p, and print its flow trace");
  add_output(run, "Write the trace here rather than to stderr");
  add_selection(run, arguments.trace);
  add_view(run, arguments);

  CLI::App& record =
      add_verb("record", Verb::record, "Run COMMAND..., or attach with -p, and save a recording");
  add_output(record, "The recording")->required();
  add_selection(record, arguments.trace);
  add_recording(record, arguments);
  record.add_flag(wire::kRegionOption, arguments.region)->group("");
  add_scripts(record, arguments.scripts);

  CLI::App& truss =
      add_verb("truss", Verb::truss,
               "Run COMMAND..., or attach with -p, and print its system calls, with dtruss's flags");
  add_truss(truss, arguments);

  CLI::App& show = add_verb("show", Verb::show, "Print the flow trace of a recording");
  add_input(show);
  add_output(show, "Write the trace here rather than to stdout");
  add_view(show, arguments);
  add_show(show, arguments);

  CLI::App& report = add_verb("report", Verb::report, "Say where a recording's time went");
  add_input(report);
  add_output(report, "Write here rather than to stdout");
  add_report(report, arguments);

  CLI::App& exporter = add_verb("export", Verb::export_events, "Convert a recording");
  add_input(exporter);
  Strings formats;
  for (const exports::Format& format : exports::kFormats) formats.emplace_back(format.name);
  exporter.add_option("--format", arguments.format, "The format to write")
      ->type_name("FORMAT")
      ->required()
      ->check(CLI::IsMember(formats));
  add_output(exporter, "Write here rather than to stdout");
  add_subtrees(exporter, arguments.filter);

  add_verb("doctor", Verb::doctor, "Say which layers work here, and why the others do not");

  // Only now, or the subcommands would inherit it.
  app.footer(
      fmt::format("With dtrace's options in place of a subcommand, it runs D scripts.\n{}", kDtraceUsage));

  Strings rest(words + 1, words + count);
  const std::string first = rest.empty() ? "" : rest.front();
  const bool launches = first == run.get_name() || first == record.get_name() || first == truss.get_name();
  if (launches) arguments.trace.command = take_command(*app.get_subcommand(first), rest);
  try {
    app.parse(Strings(rest.rbegin(), rest.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::string verb = app.get_subcommands().empty() ? "" : first + " ";
    throw Error(fmt::format("{}; see `stratrace {}--help`", error.what(), verb), 2);
  }
  if (app.get_subcommands().empty())
    throw Error("nothing to do; try `stratrace run COMMAND`, or see `stratrace --help`", 2);
  if (!arguments.trace.pids.empty() && (!arguments.trace.command.empty() || arguments.trace.user))
    throw Error("-p goes with no command, and no --user", 2);
  if (launches && arguments.trace.command.empty() && arguments.trace.pids.empty()) {
    throw Error(
        fmt::format("no command to trace; put one after the options, as in `stratrace {} {}perl app.pl`",
                    first, first == "record" ? "-o FILE " : ""),
        2);
  }
  if (const session::Options& trace = arguments.trace;
      trace.kernel_depth != 0 && !(trace.kernel_layer && trace.syscall_layer &&
                                   trace.syscall_source != session::SyscallSource::in_process)) {
    throw Error("--kernel-depth needs the kernel layer, and system calls from the kernel to nest under", 2);
  }
  if (arguments.verb == Verb::run || arguments.verb == Verb::record) {
    probes::UsdtOptions& usdt = arguments.trace.captures.usdt;
    usdt.spans = arguments.trace.script_layer;
    usdt.declared = usdt.requests.empty() && (arguments.trace.script_layer || arguments.trace.native_layer);
    arguments.trace.captures.settings = providers::describe_captures(arguments.trace);
  }
  if (arguments.filter.since > arguments.filter.until) throw Error("--since is later than --until", 2);
  return arguments;
}

}  // namespace stratrace::cli
