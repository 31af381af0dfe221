#include "cli/dtrace_arguments.h"

#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "support/child.h"
#include "support/file.h"
#include "support/text.h"

namespace stratrace::cli {
namespace {

using Mode = DtraceArguments::Mode;
using Strings = std::vector<std::string>;

[[noreturn]] void usage_error(const std::string& message) {
  throw Error(
      fmt::format("{}\n{}\n`stratrace --help` lists the subcommands.", printable(message), kDtraceUsage), 2);
}

Strings split_on_blanks(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

// The kernel passes the rest of a #! line as one word, along with any carriage return.
Strings with_interpreter_line_split(std::span<char*> given) {
  Strings words(given.begin(), given.end());
  if (words.size() < 3) return words;
  const Strings line = split_on_blanks(words[1]);
  if (line.empty() || !line.back().starts_with('-') || !line.back().ends_with('s')) return words;
  words.insert(words.erase(words.begin() + 1), line.begin(), line.end());
  return words;
}

int pid_in(std::string_view text) {
  int pid = 0;
  if (std::from_chars(text.begin(), text.end(), pid).ptr != text.end() || pid <= 0)
    throw Error(fmt::format("invalid pid: {}", printable(text)));
  return pid;
}

void take_option(DtraceArguments& arguments, char option, const std::string& value) {
  const auto set_mode = [&](Mode mode) {
    if (arguments.mode != Mode::run && arguments.mode != mode)
      usage_error("only one of -e, -G, -h, -l and -V may be given");
    arguments.mode = mode;
  };
  const auto set = [&](const std::string& setting) {
    if (const auto trouble = arguments.options.set(setting))
      throw Error(printable(fmt::format("failed to set -{} {}: {}", option, value, *trouble)));
  };
  switch (option) {
    case 'f':
    case 'm':
    case 'n':
    case 'P':
    case 's': return arguments.inputs.push_back({option, value});
    case 'D':
    case 'I':
    case 'U': return arguments.preprocessor_options.push_back(std::string{'-', option} + value);
    case 'C': arguments.preprocess = true; return;
    case 'b': return set("bufsize=" + value);
    case 'F': return set("flowindent");
    case 'q': return set("quiet");
    case 'w': return set("destructive");
    case 'Z': return set("zdefs");
    case 'x': return value == "cpp" ? take_option(arguments, 'C', "") : set(value);
    case 'e': return arguments.mode == Mode::run ? set_mode(Mode::compile) : void();
    case 'G': return set_mode(Mode::object);
    case 'h': return set_mode(Mode::header);
    case 'l': return set_mode(Mode::list);
    case 'V': return set_mode(Mode::version);
    case 'o': arguments.output = value; return;
    case 'p': return arguments.pids.push_back(pid_in(value));
    case 'r': arguments.recording = value; return;
    case 'c':
      if (!arguments.command.empty()) usage_error("only one -c may be given");
      arguments.command = split_on_blanks(value);
      if (arguments.command.empty()) usage_error("-c needs a command");
      return;
    case '6':
      if (value != "4") usage_error("illegal option -- 6" + value);
      return;
    case '3': usage_error("only 64-bit programs are supported");
    case 'a':
    case 'A': usage_error("anonymous tracing is not supported: Stratrace traces one process tree");
    case 'i': usage_error("-i is not supported: probe ids last for one run; name the probe with -n");
    case ':': usage_error(fmt::format("option requires an argument -- {:c}", optopt));
    case '?': usage_error(fmt::format("illegal option -- {}", static_cast<char>(optopt)));
    default: return;  // -H, -L, -S, -v and -X change nothing here.
  }
}

std::string read_script(const std::string& path) {
  // Opening it again by name can be refused, as it is for another user's pipe.
  const bool is_stdin = path == "-" || path == "/dev/stdin" || path == "/dev/fd/0";
  const File file = is_stdin ? File::duplicate(STDIN_FILENO, "stdin") : File::open_for_reading(path);
  std::string text;
  for (char part[1 << 16]; text.size() <= d::kMaxScriptSize;) {
    const size_t size = file.read(part);
    text.append(part, size);
    if (size < sizeof part) break;
  }
  return text;
}

std::string preprocessed(const DtraceArguments& arguments, const std::string& path, std::string text) {
  if (const size_t start = text.starts_with("\xef\xbb\xbf") ? 3 : 0; text.compare(start, 2, "#!") == 0)
    text.erase(0, text.find_first_of("\r\n"));
  // Without __GNUC__, the system's headers keep to plain C.
  Strings command = split_on_blanks(
      "cpp -w -undef -x c -D__SUNW_D=1 -D__SUNW_D_64=1 -D__linux__ -D__x86_64__ -D__LP64__ -iquote");
  command.push_back(std::filesystem::absolute(path).parent_path());
  command.insert(command.end(), arguments.preprocessor_options.begin(), arguments.preprocessor_options.end());
  Captured result = capture_child(command, text);
  if (result.status == 0) return std::move(result.output);
  const size_t error = result.errors.rfind('\n', result.errors.find("error")) + 1;
  std::string line = result.errors.substr(error, result.errors.find('\n', error) - error);
  if (line.starts_with("<stdin>")) line.replace(0, std::strlen("<stdin>"), path);
  throw Error(printable(
      fmt::format("failed to compile script {}: [D_CPP] the C preprocessor failed: {}", path, line)));
}

}  // namespace

bool is_dtrace_command_line(std::span<char*> words) {
  if (words.empty()) return false;
  const std::string_view first = words[0];
  return first.starts_with('-') && !first.starts_with("--") && !(first == "-h" && words.size() == 1);
}

DtraceArguments parse_dtrace(std::span<char*> words) {
  Strings texts = with_interpreter_line_split(words);
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  DtraceArguments arguments;
  // The leading '-' hands over operands in their place, so options may follow them.
  constexpr char kOptions[] = "-:3:6:aAb:c:CD:ef:FGhHi:I:lL:m:n:o:p:P:qr:s:SU:vVwx:X:Z";
  for (int option = 0; (option = getopt(std::ssize(pointers), pointers.data(), kOptions)) != -1;) {
    option == 1 ? void(arguments.operands.emplace_back(optarg))
                : take_option(arguments, static_cast<char>(option), optarg != nullptr ? optarg : "");
  }
  arguments.operands.insert(arguments.operands.end(), pointers.begin() + optind, pointers.end());
  if (int{!arguments.command.empty()} + int{!arguments.pids.empty()} + int{arguments.recording.has_value()} >
      1)
    usage_error("only one of -c, -p and -r may be given");
  if (arguments.inputs.empty() && arguments.mode == Mode::list) arguments.inputs.push_back({'n', ":::"});
  if (arguments.inputs.empty() && arguments.mode != Mode::version) throw Error("no probes specified");
  return arguments;
}

std::vector<d::Source> read_sources(const DtraceArguments& arguments) {
  std::vector<d::Source> sources;
  for (const auto& [option, text] : arguments.inputs) {
    if (option != 's') {
      const size_t fields = std::string_view("Pmfn").find(option) + 1;
      sources.push_back({"invalid probe specifier " + text, text, fields, program_invocation_short_name});
      continue;
    }
    std::string script = read_script(text);
    if (arguments.preprocess && script.size() <= d::kMaxScriptSize)
      script = preprocessed(arguments, text, std::move(script));
    sources.push_back({"failed to compile script " + text, std::move(script), 4, text});
  }
  return sources;
}

}  // namespace stratrace::cli
