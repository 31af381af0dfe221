// What each system call is called, and what its arguments mean.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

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

// The capture plan for both sources of system calls.
std::array<syscall_rule, SYSCALL_RULE_COUNT> capture_rules();

}  // namespace stratrace::syscalls
