#include "syscalls/decode.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>

#include "syscalls/captures.h"
#include "syscalls/constants.h"
#include "syscalls/memory.h"

namespace stratrace::syscalls {
namespace {

using Form = Value::Form;

template <typename T>
Value number(T value) {
  return {Form::number, fmt::to_string(value)};
}

Value symbol(std::string text) { return {Form::symbol, std::move(text)}; }

Value decode_capture(Type type, const Capture& capture) {
  if (!capture.readable) return symbol("<unreadable>");
  if (type == Type::path) return {Form::string, std::string(capture.bytes)};
  if (type == Type::path_out)
    return {Form::string, std::string(capture.bytes.substr(0, capture.bytes.find('\0')))};
  return symbol(memory_text(type, capture.bytes));
}

Value decode_word(Type type, uint64_t word) {
  const auto as_int = static_cast<int32_t>(word);
  std::string text;
  switch (type) {
    case Type::dirfd: return as_int == AT_FDCWD ? symbol("AT_FDCWD") : number(as_int);
    case Type::i32:
    case Type::fd: return number(as_int);
    case Type::u32: return number(static_cast<uint32_t>(word));
    case Type::i64: return number(static_cast<int64_t>(word));
    case Type::size: return number(word);
    case Type::mode: return symbol(fmt::format("{:#o}", static_cast<uint16_t>(word)));
    case Type::signal: append_signal(text, as_int); return symbol(text);
    case Type::hex: return word < 10 ? number(word) : symbol(fmt::format("{:#x}", word));
    default:
      if (append_constant(text, type, word)) return text == "0" ? number(0) : symbol(text);
      return symbol(word == 0 ? "NULL" : fmt::format("{:#x}", word));
  }
}

Type type_of(const Syscall* call, size_t argument) {
  return call != nullptr && argument < call->arguments.size() ? call->arguments[argument] : Type::hex;
}

// The mode that follows open's flags is garbage unless a file may be created.
bool is_unused_mode(const Syscall* call, std::span<const uint64_t> arguments, size_t index) {
  return index != 0 && type_of(call, index) == Type::mode && type_of(call, index - 1) == Type::open_flags &&
         (arguments[index - 1] & O_CREAT) == 0 && (arguments[index - 1] & O_TMPFILE) != O_TMPFILE;
}

}  // namespace

std::vector<Value> decode_arguments(uint32_t number, std::span<const uint64_t> arguments,
                                    std::string_view captures) {
  const Syscall* call = find(number);
  std::vector<Value> values;
  values.reserve(arguments.size());
  for (size_t index = 0; index < arguments.size() && !is_unused_mode(call, arguments, index); ++index) {
    const std::optional<Capture> capture = find_capture(captures, index);
    Type type = type_of(call, index);
    // An option's meaning depends on its level, which comes before it.
    if (const auto level = static_cast<int>(arguments[index - (index != 0 ? 1 : 0)]);
        type == Type::socket_option && level != SOL_SOCKET) {
      type = level == IPPROTO_TCP ? Type::tcp_option : Type::i32;
    }
    values.push_back(capture ? decode_capture(type, *capture) : decode_word(type, arguments[index]));
  }
  return values;
}

std::string outputs_of(uint32_t number, int64_t result, std::string_view captures) {
  std::string outputs;
  while (const std::optional<Capture> capture = take_capture(captures)) {
    const Type type = type_of(find(number), capture->argument);
    // A wait that found no child leaves the status alone, and a connected socket reports no sender.
    const bool unset =
        (type == Type::status_out && result == 0) || (type == Type::sockaddr_out && capture->bytes.empty());
    if (capture->readable && !unset) outputs += capture->encoded;
  }
  return outputs;
}

std::vector<Value> decode_captures(uint32_t number, std::string_view captures) {
  std::vector<Value> values;
  while (const std::optional<Capture> capture = take_capture(captures)) {
    values.push_back(decode_capture(type_of(find(number), capture->argument), *capture));
  }
  return values;
}

int error_of(int64_t result) { return result < 0 && result > -4096 ? static_cast<int>(-result) : 0; }

Value decode_result(uint32_t number, int64_t result) {
  const Syscall* call = find(number);
  return decode_word(call != nullptr ? call->result : Type::i64, result);
}

}  // namespace stratrace::syscalls
