// dtrace(1)'s command line.
#pragma once

#include <optional>
#include <span>

#include "d/reader.h"

namespace stratrace::cli {

inline constexpr char kDtraceUsage[] =
    R"(Usage: stratrace [-CeFlqwZ] [-b SIZE] [-D NAME[=VALUE]] [-I FOLDER] [-U NAME] [-o FILE] [-x OPTION[=VALUE]]
         [-c COMMAND | -p PID | -r RECORDING] [-s SCRIPT] [-n CLAUSES] [-P PROVIDER] [-m MODULE] [-f FUNCTION]
         [ARGUMENT...]
       stratrace -h | -G  -s PROVIDERS [-o FILE])";

struct DtraceArguments {
  enum class Mode : uint8_t { run, list, compile, header, object, version };

  // The argument of -s, -n, -f, -m or -P.
  struct Input {
    char option;
    std::string text;
  };

  Mode mode = Mode::run;
  std::vector<Input> inputs;
  std::vector<std::string> operands;  // The macro arguments.
  d::Options options;
  bool preprocess = false;
  std::vector<std::string> preprocessor_options;
  std::vector<std::string> command;
  std::vector<int> pids;
  std::optional<std::string> recording;
  std::optional<std::string> output;
};

// Whether the words after the program's name are dtrace's, and not a subcommand.
bool is_dtrace_command_line(std::span<char*> words);

// `words` start with the program's name. Throws Error if they are wrong.
DtraceArguments parse_dtrace(std::span<char*> words);

// Reads the scripts, and preprocesses them if asked to.
std::vector<d::Source> read_sources(const DtraceArguments& arguments);

}  // namespace stratrace::cli
