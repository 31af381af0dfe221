#include "collect/no_strings.h"

#include "syscalls/captures.h"
#include "syscalls/table.h"

namespace stratrace::collect {
namespace {

using wire::Kind;
using wire::Mark;

bool holds_only_numbers(const syscalls::Syscall* call, size_t argument) {
  using enum syscalls::Type;
  const syscalls::Type type =
      call != nullptr && argument < call->arguments.size() ? call->arguments[argument] : none;
  return type == timespec || type == timeval || type == fd_pair_out || type == status_out;
}

std::string_view first_word(std::string_view arguments) { return arguments.substr(0, arguments.find('\0')); }

}  // namespace

std::string_view without_strings(Kind kind, uint32_t id, std::string_view bytes, std::string& storage) {
  switch (kind) {
    case Kind::script_name: return bytes;
    case Kind::exec: return first_word(bytes);
    case Kind::mark:
      if (id == wire::id(Mark::attached)) return first_word(bytes);
      return id == wire::id(Mark::script_line) || id == wire::id(Mark::interpreter_lock) ? bytes : "";
    case Kind::syscall_entry:
    case Kind::syscall_return:
      storage.clear();
      while (const std::optional<syscalls::Capture> capture = syscalls::take_capture(bytes)) {
        if (holds_only_numbers(syscalls::find(id), capture->argument)) storage += capture->encoded;
      }
      return storage;
    default: return "";
  }
}

}  // namespace stratrace::collect
