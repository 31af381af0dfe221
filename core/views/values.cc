#include "views/values.h"

#include <fmt/format.h>

#include "support/text.h"
#include "syscalls/captures.h"
#include "syscalls/constants.h"
#include "syscalls/memory.h"
#include "wire/signature.h"

namespace stratrace::views {
namespace {

using wire::ValueType;

template <typename T>
Value number(uint64_t word) {
  return {Value::Form::number, fmt::to_string(static_cast<T>(word))};
}

Value address(uint64_t word) {
  return {Value::Form::symbol, word == 0 ? "NULL" : fmt::format("{:#x}", word)};
}

// A register whose type is not known: what looks like an address is shown as one.
Value untyped(uint64_t word) {
  const bool small = word < (uint64_t{1} << 31) || word >= static_cast<uint64_t>(int64_t{INT32_MIN});
  return small ? number<int64_t>(word) : address(word);
}

std::optional<Value> typed(ValueType type, uint64_t word) {
  switch (type) {
    case ValueType::uint8: return number<uint32_t>(word & 0xff);
    case ValueType::uint16: return number<uint16_t>(word);
    case ValueType::int32: return number<int32_t>(word);
    case ValueType::uint32: return number<uint32_t>(word);
    case ValueType::int64: return number<int64_t>(word);
    case ValueType::uint64: return number<uint64_t>(word);
    case ValueType::pointer: return address(word);
    case ValueType::word: return untyped(word);
    default: return std::nullopt;
  }
}

// See wire/usdt.h.
std::vector<Value> usdt_arguments(const stitch::Event& hit) {
  const std::string& signature = hit.function->signature;
  const size_t count = std::min(std::max<size_t>(signature.size(), 1) - 1, hit.arguments.size());
  const uint64_t unreadable = count < hit.arguments.size() ? hit.arguments[count] : 0;
  std::vector<Value> values(count, {Value::Form::symbol, "?"});
  for (size_t i = 0; i < count; ++i) {
    if ((unreadable >> i & 1) != 0) continue;
    const std::optional<syscalls::Capture> text = syscalls::find_capture(hit.captures, i);
    values[i] = text && text->readable && signature[i + 1] == static_cast<char>(ValueType::string)
                    ? Value{Value::Form::string, std::string(text->bytes)}
                    : typed(static_cast<ValueType>(signature[i + 1]), hit.arguments[i])
                          .value_or(address(hit.arguments[i]));
  }
  return values;
}

}  // namespace

std::vector<Value> arguments_of(const stitch::Event& entry) {
  const stitch::Function& function = *entry.function;
  if (function.layer == wire::Layer::syscall)
    return syscalls::decode_arguments(function.number, entry.arguments, entry.captures);
  if (function.is_usdt) return usdt_arguments(entry);
  std::vector<Value> values;
  values.reserve(wire::kArgumentRegisters + 1);
  if (function.signature.empty()) {
    for (const uint64_t word : entry.arguments) values.push_back(untyped(word));
    return values;
  }
  size_t next = 0;
  for (const char letter : std::string_view(function.signature).substr(1)) {
    const auto type = static_cast<ValueType>(letter);
    if (type == ValueType::more || (type != ValueType::hidden && next == entry.arguments.size())) {
      values.push_back({Value::Form::symbol, "..."});
      break;
    }
    const std::optional<Value> value =
        type == ValueType::hidden ? std::nullopt : typed(type, entry.arguments[next++]);
    values.push_back(value.value_or(Value{Value::Form::symbol, "?"}));
  }
  return values;
}

Result result_of(const stitch::Event& end) {
  const stitch::Function& function = *end.function;
  if (!end.value) return {};
  if (function.layer != wire::Layer::syscall) {
    return {function.signature.empty() ? untyped(*end.value)
                                       : typed(static_cast<ValueType>(function.signature[0]), *end.value),
            {},
            {}};
  }
  const auto result = static_cast<int64_t>(*end.value);
  const int error = syscalls::error_of(result);
  return {error != 0 ? number<int64_t>(-1) : syscalls::decode_result(function.number, result),
          error != 0 ? syscalls::errno_name(error) : "",
          syscalls::decode_captures(function.number,
                                    syscalls::outputs_of(function.number, result, end.captures))};
}

MarkDetails details_of(const stitch::Event& mark) {
  const auto word = [&](size_t index) { return index < mark.arguments.size() ? mark.arguments[index] : 0; };
  switch (mark.mark) {
    case wire::Mark::asleep: return {"asleep", "asleep", {}};
    case wire::Mark::preempted: return {"preempted", "preempted", {}};
    case wire::Mark::waiting_for_tracer: return {"waiting for the tracer", "waiting for the tracer", {}};
    case wire::Mark::major_fault:
      return {"major fault", "major page fault at " + address(word(0)).text, {{"address", address(word(0))}}};
    case wire::Mark::child:
      if (word(0) == word(1))
        return {"fork", fmt::format("forked process {}", word(0)), {{"child", number<uint32_t>(word(0))}}};
      return {"thread", fmt::format("started thread {}", word(1)), {{"child", number<uint32_t>(word(1))}}};
    case wire::Mark::exit: {
      const std::string status = syscalls::status_text(static_cast<int>(word(0)));
      return {"exit", status, {{"status", {Value::Form::symbol, status}}}};
    }
    default: break;
  }
  MarkDetails signal{"signal", {}, {}};
  syscalls::append_signal(signal.text, static_cast<int>(word(0)));
  signal.fields.push_back({"signal", {Value::Form::symbol, signal.text}});
  if (word(1) != 0) signal.fields.emplace_back("sender", number<uint32_t>(word(1)));
  if (word(2) != 0) signal.fields.emplace_back("address", address(word(2)));
  signal.text = "signal " + signal.text + (word(1) != 0 ? fmt::format(" from process {}", word(1)) : "") +
                (word(2) != 0 ? ", at " + address(word(2)).text : "");
  return signal;
}

std::string listed(const std::vector<Value>& values) {
  std::string text;
  for (const Value& value : values) {
    if (&value != values.data()) text += ", ";
    text += value.form == Value::Form::string ? in_quotes(value.text) : value.text;
  }
  return text;
}

std::string text_of(const Result& result) {
  if (!result.value) return {};
  std::string text = " = " + result.value->text;
  if (!result.error.empty()) text += " " + result.error;
  if (!result.outputs.empty()) text += " " + listed(result.outputs);
  return text;
}

std::string place_text(std::string_view file, uint32_t line) {
  return fmt::format("{}:{}", printable(base_name(file)), line);
}

std::string frame_text(const stitch::Function& function) {
  const std::string_view owner = function.module.empty() ? name_of(function.layer) : function.module;
  return printable(fmt::format("{}{}{}", owner, function.is_script() ? ' ' : '`', function.name)) +
         (function.line != 0 ? "  " + place_text(function.file, function.line) : "");
}

std::string_view name_of(wire::Layer layer) {
  constexpr std::string_view kNames[] = {"perl", "python", "ruby", "native", "syscall", "kernel"};
  return kNames[wire::id(layer)];
}

std::string_view name_of(wire::End end) {
  constexpr std::string_view kNames[] = {"returned", "unwound", "suspended", "replaced", "open"};
  return kNames[wire::id(end)];
}

}  // namespace stratrace::views
