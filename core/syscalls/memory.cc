#include "syscalls/memory.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <bit>
#include <cstring>

#include "support/text.h"
#include "syscalls/constants.h"

namespace stratrace::syscalls {
namespace {

// Bytes that are missing read as zero.
template <typename T>
T load(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string constant(Type type, uint64_t value) {
  std::string text;
  append_constant(text, type, value);
  return text;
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
  return constant(Type::domain, family);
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

std::string data_text(std::string_view bytes) {
  return in_quotes(bytes.substr(0, kShownBytes)) + (bytes.size() > kShownBytes ? "..." : "");
}

template <typename Name>
std::string set_text(uint64_t bits, Name name) {
  std::vector<std::string> members;
  for (; bits != 0; bits &= bits - 1) members.push_back(name(std::countr_zero(bits)));
  return fmt::format("[{}]", fmt::join(members, " "));
}

std::string signals_text(uint64_t bits) {
  const auto name = [](int bit) {
    std::string text;
    append_signal(text, bit + 1);
    return text;
  };
  return std::popcount(bits) > 32 ? "~" + set_text(~bits, name) : set_text(bits, name);
}

// The kernel's struct sigaction.
std::string action_text(std::string_view bytes) {
  const auto [handler, flags, restorer, mask] = load<std::array<uint64_t, 4>>(bytes);
  return fmt::format("{{{}, mask={}, flags={}}}",
                     handler == 0   ? "SIG_DFL"
                     : handler == 1 ? "SIG_IGN"
                                    : fmt::format("{:#x}", handler),
                     signals_text(mask), constant(Type::action_flags, flags));
}

std::string file_text(uint32_t mode, uint64_t size) {
  return fmt::format("{{mode={}|{:#o}, size={}}}", constant(Type::file_kind, mode & S_IFMT), mode & ~S_IFMT,
                     size);
}

std::string limit_text(rlim_t limit) { return limit == RLIM_INFINITY ? "infinity" : fmt::to_string(limit); }

std::string item_text(const pollfd& item) {
  return fmt::format("{{fd={}, events={}, revents={}}}", item.fd,
                     constant(Type::poll_flags, static_cast<uint16_t>(item.events)),
                     constant(Type::poll_flags, static_cast<uint16_t>(item.revents)));
}

std::string item_text(const epoll_event& item) {
  return fmt::format("{{{}, data={:#x}}}", constant(Type::epoll_flags, item.events), uint64_t{item.data.u64});
}

template <typename Item>
std::string array_text(std::string_view bytes) {
  std::vector<std::string> items;
  for (; bytes.size() >= sizeof(Item); bytes.remove_prefix(sizeof(Item))) {
    items.push_back(items.size() == kShownItems ? "..." : item_text(load<Item>(bytes)));
  }
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string names_text(std::string_view bytes) {
  const auto names = load<utsname>(bytes);
  const auto text = [](const auto& field) { return in_quotes({field, strnlen(field, sizeof field)}); };
  return fmt::format("{{{}, {}, {}}}", text(names.sysname), text(names.nodename), text(names.release));
}

}  // namespace

std::string status_text(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with {}", WEXITSTATUS(status));
  if (WIFCONTINUED(status)) return "continued";
  std::string text = WIFSTOPPED(status) ? "stopped by " : "killed by ";
  append_signal(text, WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status));
  return text;
}

std::string memory_text(Type type, std::string_view bytes) {
  switch (type) {
    case Type::timespec:
    case Type::timespec_out: return "{" + seconds_text(bytes, 9) + "}";
    case Type::timeval: return "{" + seconds_text(bytes, 6) + "}";
    case Type::sockaddr:
    case Type::sockaddr_out: return "{" + address_text(bytes) + "}";
    case Type::status_out: return "{" + status_text(load<int>(bytes)) + "}";
    case Type::fd_pair_out: return fmt::format("[{}]", fmt::join(load<std::array<int, 2>>(bytes), ", "));
    case Type::action:
    case Type::action_out: return action_text(bytes);
    case Type::clone_arguments: return "{" + constant(Type::clone_flags, load<uint64_t>(bytes)) + ", ...}";
    case Type::epoll_event: return item_text(load<epoll_event>(bytes));
    case Type::epoll_events_out: return array_text<epoll_event>(bytes);
    case Type::polls: return array_text<pollfd>(bytes);
    case Type::int_in:
    case Type::int_out:
      return bytes.size() == sizeof(int) ? fmt::format("[{}]", load<int>(bytes)) : in_quotes(bytes) + "...";
    case Type::limit:
    case Type::limit_out:
      return fmt::format("{{soft={}, hard={}}}", limit_text(load<rlimit>(bytes).rlim_cur),
                         limit_text(load<rlimit>(bytes).rlim_max));
    case Type::message:
    case Type::message_out: return "{" + data_text(bytes) + ", ...}";
    case Type::vector:
    case Type::vector_out: return "[" + data_text(bytes) + ", ...]";
    case Type::names_out: return names_text(bytes);
    case Type::signals:
    case Type::signals_out: return signals_text(load<uint64_t>(bytes));
    case Type::stat_out: return file_text(load<struct stat>(bytes).st_mode, load<struct stat>(bytes).st_size);
    case Type::statx_out:
      return file_text(load<struct statx>(bytes).stx_mode, load<struct statx>(bytes).stx_size);
    default: return data_text(bytes);
  }
}

}  // namespace stratrace::syscalls
