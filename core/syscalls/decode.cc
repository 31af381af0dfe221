#include "syscalls/decode.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "support/text.h"
#include "syscalls/captures.h"
#include "syscalls/constants.h"

namespace stratrace::syscalls {
namespace {

using Form = Value::Form;

template <typename T>
Value number(T value) {
  return {Form::number, fmt::to_string(value)};
}

Value symbol(std::string text) { return {Form::symbol, std::move(text)}; }

// Bytes that are missing read as zero.
template <typename T>
T load(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string address_text(std::string_view bytes) {
  char host[INET6_ADDRSTRLEN] = {};
  const auto family = load<sa_family_t>(bytes);
  if (family == AF_INET) {
    const auto address = load<sockaddr_in>(bytes);
    return fmt::format("{}:{}", inet_ntop(AF_INET, &address.sin_addr, host, sizeof host),
                       ntohs(address.sin_port));
  }
  if (family == AF_INET6) {
    const auto address = load<sockaddr_in6>(bytes);
    return fmt::format("[{}]:{}", inet_ntop(AF_INET6, &address.sin6_addr, host, sizeof host),
                       ntohs(address.sin6_port));
  }
  if (family == AF_UNIX && bytes.size() > offsetof(sockaddr_un, sun_path)) {
    const std::string_view name = bytes.substr(offsetof(sockaddr_un, sun_path));
    return name[0] == '\0' ? "@" + in_quotes(name.substr(1)) : in_quotes(name.substr(0, name.find('\0')));
  }
  std::string text;
  append_constant(text, Type::domain, family);
  return text;
}

std::string seconds_text(std::string_view bytes, int digits) {
  const auto [whole, fraction] = load<std::array<int64_t, 2>>(bytes);
  std::string text = fmt::format("{}.{:0{}}", whole, fraction, digits);
  if (fraction < 0 || text.size() - text.find('.') - 1 > static_cast<size_t>(digits)) {
    return fmt::format("{}, {}", whole, fraction);  // Not a valid time.
  }
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text + " s";
}

std::string status_text(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with {}", WEXITSTATUS(status));
  if (WIFCONTINUED(status)) return "continued";
  std::string text = WIFSTOPPED(status) ? "stopped by " : "killed by ";
  append_signal(text, WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status));
  return text;
}

Value decode_capture(Type type, const Capture& capture) {
  if (!capture.readable) return symbol("<unreadable>");
  const auto braced = [](const std::string& text) { return symbol("{" + text + "}"); };
  switch (type) {
    case Type::timespec: return braced(seconds_text(capture.bytes, 9));
    case Type::timeval: return braced(seconds_text(capture.bytes, 6));
    case Type::sockaddr:
    case Type::sockaddr_out: return braced(address_text(capture.bytes));
    case Type::status_out: return braced(status_text(load<int>(capture.bytes)));
    case Type::fd_pair_out:
      return symbol(fmt::format("[{}]", fmt::join(load<std::array<int, 2>>(capture.bytes), ", ")));
    default: return {Form::string, std::string(capture.bytes)};
  }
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
    const Type type = type_of(call, index);
    values.push_back(capture ? decode_capture(type, *capture) : decode_word(type, arguments[index]));
  }
  return values;
}

std::vector<Value> decode_outputs(uint32_t number, int64_t result, std::string_view captures) {
  std::vector<Value> values;
  while (const std::optional<Capture> capture = take_capture(captures)) {
    const Type type = type_of(find(number), capture->argument);
    // A wait that found no child leaves the status alone, and a connected socket reports no sender.
    const bool unset =
        (type == Type::status_out && result == 0) || (type == Type::sockaddr_out && capture->bytes.empty());
    if (capture->readable && !unset) values.push_back(decode_capture(type, *capture));
  }
  return values;
}

int error_of(int64_t result) { return result < 0 && result > -4096 ? static_cast<int>(-result) : 0; }

Value decode_result(uint32_t number, int64_t result) {
  const Syscall* call = find(number);
  return decode_word(call != nullptr ? call->result : Type::i64, result);
}

}  // namespace stratrace::syscalls
