// What to trace, and for how long.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "syscalls/table.h"
#include "wire/adapter.h"

namespace stratrace::session {

enum class SyscallSource : uint8_t { best, kernel, in_process };

struct Options {
  std::vector<std::string> command;
  std::optional<int> pid;  // Of a running process, in place of a command.
  std::optional<std::string> user;

  bool script_layer = true;
  bool native_layer = true;
  bool syscall_layer = true;
  bool kernel_layer = true;
  uint32_t kernel_depth = 0;
  SyscallSource syscall_source = SyscallSource::best;
  std::vector<std::string> native_globs;
  std::vector<std::string> script_globs;
  std::vector<std::string> skip_globs;
  wire::RubyOptions ruby;

  syscalls::Detail detail;
  bool script_lines = false;

  std::optional<std::chrono::nanoseconds> duration;
};

}  // namespace stratrace::session
