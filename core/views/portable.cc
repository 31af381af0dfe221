#include "views/portable.h"

#include <algorithm>

namespace stratrace::views {
namespace {

using syscalls::Type;

bool is_any(Type type, std::initializer_list<Type> types) { return std::ranges::contains(types, type); }

}  // namespace

std::vector<Value> portable_arguments(const stitch::Event& entry) {
  const syscalls::Syscall* call = syscalls::find(entry.function->number);
  std::vector<Value> values = arguments_of(entry);
  for (size_t i = 0; i < values.size(); ++i) {
    const Type type = call != nullptr && i < call->arguments.size() ? call->arguments[i] : Type::hex;
    if (is_any(type, {Type::i32, Type::u32, Type::i64, Type::hex, Type::timespec, Type::timeval}) ||
        (values[i].form == Value::Form::symbol && values[i].text.starts_with("0x"))) {
      values[i] = {Value::Form::symbol, "_"};
    }
  }
  return values;
}

std::string portable_result(const stitch::Event& end) {
  if (end.function->layer != wire::Layer::syscall) return {};
  const syscalls::Syscall* call = syscalls::find(end.function->number);
  Result result = result_of(end);
  result.outputs.clear();
  const bool on_file = call != nullptr && is_any(call->arguments[0], {Type::fd, Type::dirfd, Type::path});
  return on_file || !result.error.empty() ? text_of(result) : "";
}

std::string portable_mark(const stitch::Event& mark) {
  const MarkDetails details = details_of(mark);
  switch (mark.mark) {
    case wire::Mark::signal: return "signal " + details.fields.front().second.text;
    case wire::Mark::exit: return details.text;
    default: return std::string(details.name);
  }
}

}  // namespace stratrace::views
