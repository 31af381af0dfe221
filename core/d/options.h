// The options of `-x`, `#pragma D option` and setopt().
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stratrace::d {

enum class EvalTime : uint8_t { exec, preinit, postinit, main };

struct Options {
  bool quiet = false;
  bool flow_indent = false;
  bool destructive = false;
  bool default_arguments = false;
  bool allow_unused_arguments = false;
  bool allow_no_probes = false;
  bool allow_empty = false;
  bool raw_bytes = false;
  bool sort_by_key = false;
  bool sort_reversed = false;
  bool ring_buffer = false;
  uint64_t buffer_size = 4 << 20;
  uint64_t sort_position = 0;
  uint64_t sort_key_position = 0;
  uint64_t string_size = 256;
  uint64_t variable_memory = 64 << 20;
  uint64_t aggregation_memory = 64 << 20;
  uint64_t speculation_count = 1;
  uint64_t speculation_size = 4 << 20;
  uint64_t kernel_frames = 20;
  uint64_t user_frames = 100;
  uint64_t stack_indent = 14;
  EvalTime eval_time = EvalTime::exec;

  // Takes "NAME" or "NAME=VALUE". Returns why it cannot be set, if it cannot.
  std::optional<std::string> set(std::string_view setting);
  // Whether setopt() may change it.
  static bool is_dynamic(std::string_view name);
};

// Nanoseconds, from a rate such as "97", "5hz" or "10ms". Nothing if it is not one.
std::optional<uint64_t> parse_interval(std::string_view text);

}  // namespace stratrace::d
