#include "views/flow_line.h"

#include <fmt/chrono.h>
#include <fmt/compile.h>

#include <algorithm>

#include "support/text.h"
#include "views/portable.h"

namespace stratrace::views {
namespace {

using stitch::Event;
using stitch::EventType;
using wire::Layer;

// Deeper lines are indented no further, and show their depth as a number.
constexpr uint32_t kMaxIndent = 40;
constexpr std::string_view kNoLayer = "         ";

std::string_view colour_of(Layer layer) {
  switch (layer) {
    case Layer::native: return "\x1b[36m";
    case Layer::syscall: return "\x1b[33m";
    case Layer::kernel: return "\x1b[35m";
    default: return "\x1b[32m";
  }
}

std::string mark_text(const Event& event) {
  constexpr size_t kShownFunctions = 4;
  if (event.kernel_stack == nullptr) return details_of(event).text;
  fmt::memory_buffer text;
  append(text, details_of(event).text + " ");
  append_duration(text, event.duration);
  if (event.end == wire::End::open) append(text, " so far");
  const std::vector<const stitch::Function*>& stack = *event.kernel_stack;
  for (size_t i = 0; i < std::min(stack.size(), kShownFunctions); ++i)
    append(text, (i == 0 ? " in " : " < ") + printable(stack[i]->name));
  return fmt::to_string(text);
}

std::string command_text(const Event& exec) {
  std::string text = exec.inferred ? "already running:" : "exec";
  for (const std::string_view word : split(exec.text, '\0')) {
    const bool bare = !word.empty() && !word.contains(' ') && printable(word) == word;
    text += " " + (bare ? std::string(word) : in_quotes(word));
  }
  return text;
}

}  // namespace

void append_duration(fmt::memory_buffer& out, uint64_t nanoseconds) {
  if (nanoseconds < 1000) {
    append(out, nanoseconds);
    return append(out, " ns");
  }
  const uint64_t unit = nanoseconds < 1'000'000       ? 1000
                        : nanoseconds < 1'000'000'000 ? 1'000'000
                                                      : 1'000'000'000;
  const uint64_t thousandths = nanoseconds / (unit / 1000);
  const uint64_t whole = thousandths / 1000;
  append(out, whole);
  const fmt::format_int fraction(1000 + thousandths % 1000);
  out.push_back('.');
  append(out, {fraction.data() + 1, whole < 10 ? 3U : whole < 100 ? 2U : 1U});
  append(out, unit == 1000 ? " us" : unit == 1'000'000 ? " ms" : " s");
}

std::string duration_text(uint64_t nanoseconds) {
  fmt::memory_buffer text;
  append_duration(text, nanoseconds);
  return fmt::to_string(text);
}

FlowLines::Label FlowLines::label_for(const stitch::Function& function) {
  const std::string layer = function.is_usdt                  ? "usdt"
                            : function.layer == Layer::native ? printable(module_stem(function.module))
                                                              : std::string(name_of(function.layer));
  Label label{fmt::format("{:8.8} ", layer), printable(function.name), {}};
  if (!function.aliases.empty())
    label.name += fmt::format("/{}", fmt::join(split(printable(function.aliases), ' '), "/"));
  if (function.line != 0)
    label.place = fmt::format("  {}:{}", printable(base_name(function.file)), function.line);
  return label;
}

void FlowLines::heading(fmt::memory_buffer& out) const {
  if (style_.diffable) return append(out, "LAYER    CALL\n");
  fmt::format_to(fmt::appender(out), "{:>{}} {:>6}  LAYER    CALL\n", "TIME", style_.wall_clock ? 26 : 8,
                 "TID");
}

void FlowLines::begin_line(fmt::memory_buffer& out, const Event& event, std::string_view layer,
                           std::string_view colour) {
  constexpr uint64_t kMillion = 1'000'000;
  const uint64_t microsecond = (event.time + (style_.wall_clock ? wall_clock_at_start_ : 0)) / 1000;
  if ((microsecond != microsecond_ || event.tid != tid_) && !style_.diffable) {
    microsecond_ = microsecond;
    tid_ = event.tid;
    columns_ = style_.wall_clock
                   ? fmt::format("{:%F %T}", fmt::localtime(static_cast<time_t>(microsecond / kMillion)))
                   : fmt::to_string(microsecond / kMillion);
    fmt::format_to(std::back_inserter(columns_), FMT_COMPILE(".{:06} {:6}  "), microsecond % kMillion, tid_);
  }
  append(out, columns_);
  if (style_.colour) append(out, colour);
  append(out, layer);
  const size_t indent = size_t{2} * std::min(event.depth, kMaxIndent);
  out.resize(out.size() + indent);
  std::fill_n(out.end() - indent, indent, ' ');
  if (event.depth > kMaxIndent) fmt::format_to(fmt::appender(out), FMT_COMPILE("[{}] "), event.depth);
}

void FlowLines::end_line(fmt::memory_buffer& out) const {
  if (style_.colour) append(out, "\x1b[0m");
  out.push_back('\n');
}

void FlowLines::remark(fmt::memory_buffer& out, const Event& event, std::string_view text) {
  if (event.type == EventType::kernel_mark || event.type == EventType::exec) {
    begin_line(out, event, "kernel   ", colour_of(Layer::kernel));
  } else {
    begin_line(out, event, kNoLayer, event.type == EventType::lost ? "\x1b[31m" : "\x1b[2m");
  }
  append(out, "| ");
  append(out, text);
  end_line(out);
}

void FlowLines::startup(fmt::memory_buffer& out, const Event& event, size_t events, uint64_t duration) {
  const std::string size =
      style_.diffable ? "" : fmt::format(": {} events in {}", events, duration_text(duration));
  remark(out, event, fmt::format("interpreter start-up{} (--startup shows them)", size));
}

void FlowLines::repeat(fmt::memory_buffer& out, const Event& event, const Repeat& repeat) {
  std::string text = fmt::format("{} more like it: {}", fmt::group_digits(repeat.count),
                                 labels_.get(*event.function, label_for).name);
  if (!style_.diffable)
    text +=
        fmt::format("  {} in all, longest {}", duration_text(repeat.total), duration_text(repeat.longest));
  remark(out, event, text);
}

void FlowLines::line(fmt::memory_buffer& out, const Event& event) {
  if (event.type == EventType::exec) return remark(out, event, command_text(event));
  if (event.type == EventType::lost)
    return remark(out, event, fmt::format("{} events lost here", event.count));
  if (event.type == EventType::kernel_mark)
    return remark(out, event, style_.diffable ? portable_mark(event) : mark_text(event));
  if (event.function == nullptr) return;

  const stitch::Function& function = *event.function;
  const Label& label = labels_.get(function, label_for);
  const bool syscall = function.layer == Layer::syscall;
  begin_line(out, event, label.layer, colour_of(function.layer));
  append(out, event.type == EventType::point   ? "| "
              : event.type == EventType::entry ? (syscall ? "=> " : "-> ")
                                               : (syscall ? "<= " : "<- "));
  append(out, label.name);
  if (event.type == EventType::entry) {
    // Registers that may not be arguments at all would mislead.
    if (!event.inferred && (syscall || (!function.signature.empty() && !style_.diffable))) {
      out.push_back('(');
      append(out, listed(style_.diffable ? portable_arguments(event) : arguments_of(event)));
      out.push_back(')');
    }
    append(out, label.place);
    if (!event.text.empty()) append(out, "  [task " + printable(event.text) + "]");
    if (event.inferred) append(out, "  [inferred]");
  } else if (function.is_usdt && !style_.diffable) {
    fmt::format_to(fmt::appender(out), "({})", listed(arguments_of(event)));
  } else if (event.type == EventType::end) {
    if (event.value) append(out, style_.diffable ? portable_result(event) : text_of(result_of(event)));
    if (event.has_duration() && !style_.diffable) {
      append(out, "  ");
      append_duration(out, event.duration);
    }
    if (event.end != wire::End::returned) fmt::format_to(fmt::appender(out), "  [{}]", name_of(event.end));
  }
  end_line(out);
}

}  // namespace stratrace::views
