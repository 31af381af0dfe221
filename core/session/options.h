// What to trace, and for how long.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "probes/selection.h"
#include "syscalls/table.h"
#include "wire/adapter.h"

namespace stratrace::session {

enum class SyscallSource : uint8_t { best, kernel, in_process };

struct Options {
  std::vector<std::string> command;
  std::vector<int> pids;           // Of running processes, in place of a command.
  bool children = false;           // Their existing descendants too.
  bool agent_is_optional = false;  // Where it may not be put into them, the kernel's view will do.
  int ready_descriptor = -1;       // Gets a byte once they are attached.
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
  probes::Captures captures;

  std::optional<bool> drop_when_full;  // By default, only for running processes.
  bool no_strings = false;

  std::optional<std::chrono::nanoseconds> duration;
  // Tracing ends when the first process exits or the tracer is signalled, and the tracer stays for nothing
  // more.
  bool like_dtrace = false;

  [[nodiscard]] bool unwinds() const { return detail.stacks || captures.stacks.any; }
};

}  // namespace stratrace::session
