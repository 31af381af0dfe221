#include "views/truss.h"

#include <algorithm>

#include "support/text.h"
#include "syscalls/captures.h"
#include "views/values.h"

namespace stratrace::views {
namespace {

using stitch::Event;
using stitch::EventType;

constexpr std::string_view kStackIndent = "              ";

// Which argument of an exec is the path, with the command's words after it. Nothing for other calls.
std::optional<size_t> exec_path_of(const stitch::Function& call) {
  return call.name == "execve" ? 0 : call.name == "execveat" ? std::optional<size_t>(1) : std::nullopt;
}

}  // namespace

Truss::Truss(File file, TrussOptions options) : out_(std::move(file)), options_(std::move(options)) {
  options_.ids |= options_.follow;
  fmt::format_to(fmt::appender(out_.buffer()), "{}{}{}{}SYSCALL(args) = return  [cause]\n",
                 options_.ids ? "       PID/THRD " : "", options_.relative ? " RELATIVE " : "",
                 options_.elapsed ? "  ELAPSD " : "", options_.on_cpu ? "   CPU " : "");
}

void Truss::module(const stitch::Module& module) {
  if (options_.stacks) unwinder_.add_module(module);
}

void Truss::event(const Event& event) {
  if (roots_.empty() || (event.type == EventType::exec && event.inferred)) roots_.insert(event.pid);
  if (!options_.follow && !roots_.contains(event.pid)) return;
  if (event.type == EventType::lost)
    fmt::format_to(fmt::appender(out_.buffer()), "--- {} events lost here ---\n", event.count);
  if (event.type == EventType::exec && !event.inferred) take_exec(event);
  if (event.function == nullptr || event.type == EventType::point) return;

  Lane& lane = lanes_[event.lane];
  if (event.function->is_script() && event.type == EventType::entry) {
    lane.scripts.emplace_back(event);
  } else if (event.function->is_script()) {
    lane.scripts.pop_back();
  } else if (event.type == EventType::entry) {
    lane.calls.push_back(begin_call(lane, event));
  } else {
    if (exec_path_of(*event.function) && event.value == 0) {
      execs_[event.pid] = {event, std::move(lane.calls.back())};
      execs_[event.pid].end.captures = {};
    } else {
      print(lane.calls.back(), event);
    }
    lane.calls.pop_back();
  }
  if (event.type == EventType::end && event.depth == 0) lanes_.erase(event.lane);
  out_.flush_if_full();
}

Truss::Call Truss::begin_call(const Lane& lane, const Event& entry) {
  // A child's return from fork is its parent's call.
  const std::vector<uint32_t>& only = options_.only;
  Call call{!entry.inferred && (only.empty() || std::ranges::contains(only, entry.function->number)),
            {entry.arguments.begin(), entry.arguments.end()},
            std::string(entry.captures)};
  if (!call.shown) return call;
  // The line is in the innermost function that is written in the script's language.
  const auto function =
      std::find_if(lane.scripts.rbegin(), lane.scripts.rend(), [&](const ScriptFrame& frame) {
        return entry.origin == nullptr || entry.origin->line == 0 ||
               (frame.function->line != 0 && frame.function->file == entry.origin->file);
      });
  if (!lane.scripts.empty())
    call.cause =
        printable((function != lane.scripts.rend() ? *function : lane.scripts.back()).function->name);
  if (entry.origin == nullptr) return call;
  if (entry.origin->line != 0)
    call.cause += (call.cause.empty() ? "" : " ") + place_text(entry.origin->file, entry.origin->line);
  if (!entry.origin->registers.empty()) call.stack = stack_text(lane, *entry.origin);
  return call;
}

void Truss::take_exec(const Event& event) {
  const auto exec = execs_.extract(event.pid);
  if (!exec) return;
  const auto& [end, call] = exec.mapped();
  const auto path = syscalls::find_capture(call.captures, *exec_path_of(*end.function));
  if (options_.stacks && path && !event.arguments.empty())
    unwinder_.add_program(event.lane, std::string(path->bytes), event.arguments[0]);
  std::vector<Value> words;
  for (const std::string_view word : split(event.text, '\0'))
    words.push_back({Value::Form::string, std::string(word)});
  print(call, end, "[" + listed(words) + "]");
}

void Truss::print(const Call& call, const Event& end, std::string_view command) {
  Result result = result_of(end);
  if (!call.shown || (options_.failed && result.error.empty())) return;
  ++counts_[end.function->name];

  // What the call filled in takes its argument's place.
  const uint32_t number = end.function->number;
  const std::string captures =
      syscalls::outputs_of(number, static_cast<int64_t>(end.value.value_or(0)), end.captures) + call.captures;
  std::vector<Value> arguments = syscalls::decode_arguments(number, call.arguments, captures);
  result.outputs.clear();
  if (const size_t place = exec_path_of(*end.function).value_or(0) + 1;
      !command.empty() && place < arguments.size()) {
    arguments[place] = {Value::Form::symbol, std::string(command)};
  }

  const auto out = fmt::appender(out_.buffer());
  if (options_.ids) fmt::format_to(out, "{:>15} ", fmt::format("{}/{}:", end.pid, end.tid));
  if (options_.relative) fmt::format_to(out, "{:9} ", (end.time - end.duration) / 1000);
  if (options_.elapsed) fmt::format_to(out, "{:8} ", end.duration / 1000);
  if (options_.on_cpu)
    fmt::format_to(out, "{:>6} ", has_waits_ ? fmt::to_string((end.duration - end.off_cpu) / 1000) : "?");
  fmt::format_to(out, "{}({}){}", end.function->name, listed(arguments),
                 end.value ? text_of(result) : " = ?");
  if (!call.cause.empty()) fmt::format_to(out, "  [{}]", call.cause);
  fmt::format_to(out, "\n{}", call.stack);
}

std::string Truss::stack_text(const Lane& lane, const stitch::Origin& origin) {
  std::string text;
  const auto add = [&](std::string_view frame) { text += fmt::format("{}{}\n", kStackIndent, frame); };
  unwind::interleave(unwinder_.unwind(origin), lane.scripts, add,
                     [&](const stitch::Function& function) { add(frame_text(function)); });
  return text + "\n";
}

void Truss::finish() {
  if (options_.counts) {
    std::vector<std::pair<uint64_t, std::string_view>> rows;
    rows.reserve(counts_.size());
    for (const auto& [name, count] : counts_) rows.emplace_back(count, name);
    std::sort(rows.begin(), rows.end());
    fmt::format_to(fmt::appender(out_.buffer()), "\n{:32} {:>12}\n", "CALL", "COUNT");
    for (const auto& [count, name] : rows)
      fmt::format_to(fmt::appender(out_.buffer()), "{:32} {:12}\n", name, count);
  }
  out_.flush();
}

}  // namespace stratrace::views
