// What each system call is called, and what its arguments mean.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "wire/capture.h"

namespace stratrace::syscalls {

enum class Type : uint8_t {
  none,
  // Numbers
  i32,
  u32,
  i64,
  size,
  hex,
  ptr,
  fd,
  dirfd,
  mode,
  signal,
  // Memory that is captured
  path,
  timespec,
  timeval,
  sockaddr,      // Its length is the next argument.
  sockaddr_out,  // The next argument points to its length.
  fd_pair_out,
  status_out,
  // Memory that is captured only when detail is asked for
  action,
  action_out,
  clone_arguments,
  data,      // Its length is the next argument.
  data_out,  // Its length is the result.
  epoll_event,
  epoll_events_out,
  int_in,
  int_out,
  limit,
  limit_out,
  message,
  message_out,
  names_out,
  path_out,
  polls,
  signals,
  signals_out,
  stat_out,
  statx_out,
  timespec_out,
  vector,
  vector_out,
  // One of a set of constants, or a combination of flags; see constants.cc.
  access,
  advice,
  at_flags,
  clock,
  clone_flags,
  domain,
  epoll_op,
  fcntl_op,
  fd_flags,
  flock_op,
  futex_op,
  ioctl_op,
  map_flags,
  mask_op,
  msg_flags,
  open_flags,
  protection,
  resource,
  shutdown_op,
  socket_level,
  socket_type,
  timer_flags,
  wait_flags,
  whence,
  action_flags,
  arch_op,
  epoll_flags,
  file_advice,
  file_kind,
  poll_flags,
  prctl_op,
  random_flags,
  remap_flags,
  socket_option,
  tcp_option,
  timer,
  usage_of,
};

struct Syscall {
  uint32_t number;
  std::string_view name;
  std::array<Type, 6> arguments{};
  Type result = Type::i64;
};

// Null if the number is not known.
const Syscall* find(uint32_t number);
std::string name_of(uint32_t number);

// Null if the name is not known.
const Syscall* find(std::string_view name);

// What to capture beyond paths, addresses and times.
struct Detail {
  bool contents = false;  // Buffers and structures.
  bool stacks = false;
  std::vector<uint32_t> only;  // If not empty, these calls alone.
  // What a D script copies, by the call's number. These come before all others.
  std::map<uint32_t, std::vector<capture_rule>> rules;
};

// How much of a buffer, and of an array.
inline constexpr size_t kShownBytes = 32;
inline constexpr size_t kShownItems = 8;

// The capture plan for both sources of system calls.
std::array<syscall_rule, SYSCALL_RULE_COUNT> capture_rules(const Detail& detail);

}  // namespace stratrace::syscalls
