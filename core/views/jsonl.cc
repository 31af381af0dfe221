#include "views/jsonl.h"

#include <fmt/compile.h>

#include <nlohmann/json.hpp>

#include "support/text.h"
#include "views/values.h"

namespace stratrace::views {
namespace {

using stitch::Event;
using stitch::EventType;

void append_value(fmt::memory_buffer& out, const Value& value) {
  append(out, value.form == Value::Form::number ? value.text : json_string(value.text));
}

void append_list(fmt::memory_buffer& out, std::string_view key, const std::vector<Value>& values) {
  fmt::format_to(fmt::appender(out), FMT_COMPILE(",\"{}\":["), key);
  for (const Value& value : values) {
    if (&value != values.data()) out.push_back(',');
    append_value(out, value);
  }
  out.push_back(']');
}

std::vector<Value> strings(const std::vector<std::string_view>& parts) {
  std::vector<Value> values;
  values.reserve(parts.size());
  for (const std::string_view part : parts) values.push_back({Value::Form::string, std::string(part)});
  return values;
}

void append_end(fmt::memory_buffer& out, const Event& event) {
  fmt::format_to(fmt::appender(out), FMT_COMPILE(R"(,"end":"{}")"), name_of(event.end));
  if (event.has_duration())
    fmt::format_to(fmt::appender(out), FMT_COMPILE(R"(,"duration":{})"), event.duration);
  if (event.has_duration() && event.off_cpu != 0)
    fmt::format_to(fmt::appender(out), R"(,"off_cpu":{})", event.off_cpu);
  const Result result = result_of(event);
  if (!result.value) return;
  append(out, R"(,"value":)");
  append_value(out, *result.value);
  if (!result.error.empty()) append(out, R"(,"errno":)" + json_string(result.error));
  if (!result.outputs.empty()) append_list(out, "outputs", result.outputs);
}

void append_kernel_mark(fmt::memory_buffer& out, const Event& event) {
  const MarkDetails details = details_of(event);
  fmt::format_to(fmt::appender(out), R"(,"layer":"kernel","name":"{}")", details.name);
  for (const auto& [key, value] : details.fields) {
    fmt::format_to(fmt::appender(out), R"(,"{}":)", key);
    append_value(out, value);
  }
  if (event.kernel_stack == nullptr) return;
  fmt::format_to(fmt::appender(out), R"(,"duration":{})", event.duration);
  if (event.end == wire::End::open) append(out, R"(,"end":"open")");
  std::vector<std::string_view> stack;
  for (const stitch::Function* function : *event.kernel_stack) stack.push_back(function->name);
  if (!stack.empty()) append_list(out, "stack", strings(stack));
}

}  // namespace

std::string json_string(std::string_view bytes) {
  try {
    return nlohmann::json(bytes).dump(-1, ' ', true);
  } catch (const nlohmann::json::type_error&) {
    return nlohmann::json(printable(bytes)).dump(-1, ' ', true);
  }
}

JsonLines::Fields JsonLines::fields_for(const stitch::Function& function) {
  Fields fields{
      fmt::format(R"(,"layer":"{}","name":{})", name_of(function.layer), json_string(function.name)), {}};
  if (function.is_script())
    fields.at_entry = fmt::format(R"(,"file":{},"line":{})", json_string(function.file), function.line);
  if (function.layer == wire::Layer::native) fields.always += R"(,"module":)" + json_string(function.module);
  if (function.is_usdt) fields.always += R"(,"usdt":true)";
  if (!function.site.empty()) fields.always += R"(,"function":)" + json_string(function.site);
  if (!function.aliases.empty()) {
    fmt::memory_buffer list;
    append_list(list, "aliases", strings(split(function.aliases, ' ')));
    fields.at_entry = fmt::to_string(list);
  }
  return fields;
}

void JsonLines::event(const Event& event) {
  if (event.type == EventType::plain_program || event.type == EventType::script_start) return;
  fmt::memory_buffer& out = out_.buffer();
  const std::string_view type = event.type == EventType::entry  ? "entry"
                                : event.type == EventType::end  ? "return"
                                : event.type == EventType::lost ? "lost"
                                                                : "mark";
  fmt::format_to(fmt::appender(out),
                 FMT_COMPILE(R"({{"event":"{}","ts":{},"pid":{},"tid":{},"lane":{},"depth":{})"), type,
                 event.time, event.pid, event.tid, event.lane, event.depth);
  if (event.type == EventType::lost) {
    fmt::format_to(fmt::appender(out), R"(,"count":{})", event.count);
  } else if (event.type == EventType::kernel_mark) {
    append_kernel_mark(out, event);
  } else if (event.type == EventType::exec) {
    append(out,
           event.inferred ? R"(,"layer":"kernel","name":"running")" : R"(,"layer":"kernel","name":"exec")");
    append_list(out, "args", strings(split(event.text, '\0')));
  } else {
    const Fields& fields = fields_.get(*event.function, fields_for);
    append(out, fields.always);
    if (event.type == EventType::end) append_end(out, event);
    if (event.function->is_usdt) append_list(out, "args", arguments_of(event));
    if (event.type == EventType::entry) {
      append(out, fields.at_entry);
      if (event.inferred) append(out, R"(,"inferred":true)");
      if (!event.text.empty()) append(out, R"(,"task":)" + json_string(event.text));
      if (const auto layer = event.function->layer;
          !event.inferred && (layer == wire::Layer::native || layer == wire::Layer::syscall))
        append_list(out, "args", arguments_of(event));
    }
  }
  append(out, "}\n");
  out_.flush_if_full();
}

}  // namespace stratrace::views
