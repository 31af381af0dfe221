#include "report/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/close_range.h>

#include <cerrno>

#include "syscalls/captures.h"
#include "syscalls/decode.h"
#include "syscalls/memory.h"
#include "wire/glob.h"

namespace stratrace::report {
namespace {

using syscalls::Type;

constexpr size_t kMaxNames = 100'000;

constexpr std::string_view kReading[] = {"read", "readv", "pread*", "recvfrom", "recvmsg"};
constexpr std::string_view kWriting[] = {"write", "writev", "pwrite*", "sendto", "sendmsg", "sendfile"};
constexpr std::string_view kOpening[] = {"open",    "openat",       "openat2", "creat",
                                         "mq_open", "memfd_create", "dup"};
// Their descriptors are named after them.
constexpr std::string_view kCreating[] = {
    "socket",     "epoll_create*", "eventfd*",       "timerfd_create", "signalfd*",       "inotify_init*",
    "pidfd_open", "pidfd_getfd",   "io_uring_setup", "userfaultfd",    "perf_event_open", "fanotify_init"};
constexpr std::string_view kListening = "listening on ";

std::string name_of(int descriptor, const std::map<int, std::string>& open) {
  if (const auto found = open.find(descriptor); found != open.end()) return found->second;
  constexpr const char* kStandard[] = {"(stdin)", "(stdout)", "(stderr)"};
  return descriptor >= 0 && descriptor < 3 ? kStandard[descriptor]
                                           : fmt::format("(descriptor {})", descriptor);
}

std::string with_address(std::string_view start, std::string_view address) {
  const std::string text = syscalls::memory_text(Type::sockaddr, address);
  return std::string(start) + text.substr(1, text.size() - 2);
}

}  // namespace

// Empty if the call concerns no file.
std::string Files::subject_of(const syscalls::Syscall& syscall, const SystemCall& call,
                              const Descriptors& open) {
  const auto captured = [&](size_t index) {
    return std::string(syscalls::find_capture(call.captures, index).value_or(syscalls::Capture{}).bytes);
  };
  const auto& types = syscall.arguments;
  const size_t address = std::find(types.begin(), types.end(), Type::sockaddr) - types.begin();
  if (const std::string bytes = captured(address); !bytes.empty())
    return with_address(syscall.name == "bind" ? kListening : "socket to ", bytes);
  for (size_t i = 0; i < types.size(); ++i) {
    const auto descriptor = static_cast<int>(call.arguments[i]);
    if (types[i] == Type::fd) return descriptor < 0 ? "" : name_of(descriptor, open);
    if (types[i] == Type::path) return captured(i);
    if (types[i] != Type::dirfd || descriptor == AT_FDCWD || i + 1 == types.size()) continue;
    const std::string path = captured(i + 1);
    return path.starts_with('/') ? path : name_of(descriptor, open) + (path.empty() ? "" : "/" + path);
  }
  return {};
}

void Files::follow(const syscalls::Syscall& syscall, const SystemCall& call, const stitch::Event& end,
                   const std::string& subject, Descriptors& open) {
  const std::string_view name = syscall.name;
  const auto result = static_cast<int>(end.value.value_or(-1));
  const auto first = static_cast<int>(call.arguments[0]);
  const auto second = static_cast<int>(call.arguments[1]);
  std::string_view outputs = end.captures;
  const std::optional<syscalls::Capture> output = syscalls::take_capture(outputs);
  if (name == "close") open.erase(first);
  if (name == "exit_group") open.clear();
  if (result < 0 && result != -EINPROGRESS) return;
  if (name == "connect" || name == "bind") {
    open[first] = subject;
  } else if (name == "getsockname" && output && subject.starts_with(kListening)) {
    open[first] = with_address(kListening, output->bytes);  // The kernel may have chosen the port.
  } else if (name == "close_range" && (call.arguments[2] & CLOSE_RANGE_CLOEXEC) == 0) {
    std::erase_if(open, [&](const auto& entry) {
      return entry.first >= first && static_cast<uint32_t>(entry.first) <= static_cast<uint32_t>(second);
    });
  } else if (name.starts_with("accept")) {
    // The peer's port would make a row of each connection.
    open[result] = "accepted on " + subject.substr(subject.starts_with(kListening) ? kListening.size() : 0);
  } else if (wire::any_glob_matches(kOpening, name) || name == "dup2" || name == "dup3" ||
             (name == "fcntl" && (second == F_DUPFD || second == F_DUPFD_CLOEXEC))) {
    open[result] = subject;
  } else if (wire::any_glob_matches(kCreating, name)) {
    open[result] = fmt::format("({})", name);
  } else if (name.starts_with("pipe") || name == "socketpair") {
    int pair[2];
    if (output && output->bytes.copy(reinterpret_cast<char*>(pair), sizeof pair) == sizeof pair)
      open[pair[0]] = open[pair[1]] = name == "socketpair" ? "(socketpair)" : "(pipe)";
  }
}

void Files::system_call(Stack beneath, const SystemCall& call, const stitch::Event& end, uint64_t duration) {
  const syscalls::Syscall* syscall = syscalls::find(end.function->number);
  if (syscall == nullptr) return;
  Descriptors& open = processes_[end.pid];
  const std::string subject = subject_of(*syscall, call, open);
  follow(*syscall, call, end, subject, open);
  if (subject.empty()) return;

  Use& use = uses_[uses_.size() < kMaxNames || uses_.contains(subject) ? subject : "(all further names)"];
  const auto result = static_cast<int64_t>(end.value.value_or(0));
  ++use.calls;
  use.time += duration;
  use.time_by_function[script_chain(beneath)[0]] += duration;
  if (syscalls::error_of(result) != 0) {
    ++use.failed;
  } else if (wire::any_glob_matches(kReading, syscall->name)) {
    use.read += result;
  } else if (wire::any_glob_matches(kWriting, syscall->name)) {
    use.written += result;
  }
}

void Files::keep_sockets(Table& table) {
  constexpr std::string_view kSockets[] = {"socket to *", "listening on *", "accepted on *", "(socket*)"};
  table.title = "Sockets";
  std::erase_if(table.rows, [&, name = table.column("name")](const Row& row) {
    return !wire::any_glob_matches(kSockets, std::get<std::string>(row[name]));
  });
}

void Files::add_table(Report& report) const {
  Table& table = report.tables.emplace_back(Table{"files",
                                                  "Files and sockets",
                                                  30,
                                                  {{"calls", Unit::count},
                                                   {"failed", Unit::count},
                                                   {"time", Unit::time},
                                                   {"read", Unit::count},
                                                   {"written", Unit::count},
                                                   {"name", Unit::name},
                                                   {"mostly_from", Unit::text}}});
  for (const auto& [name, use] : uses_) {
    const auto most = std::max_element(use.time_by_function.begin(), use.time_by_function.end(),
                                       [](const auto& a, const auto& b) { return a.second < b.second; });
    table.rows.push_back(
        {use.calls, use.failed, use.time, use.read, use.written, name, name_text(most->first)});
  }
  table.rank_by("time");
}

}  // namespace stratrace::report
