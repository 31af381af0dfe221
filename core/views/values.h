// An event's arguments and result, in a form that every view can print.
#pragma once

#include <optional>
#include <vector>

#include "stitch/event.h"
#include "syscalls/decode.h"

namespace stratrace::views {

using syscalls::Value;

// A native function's are those of its prototype; if that is unknown, the six argument registers.
std::vector<Value> arguments_of(const stitch::Event& entry);

struct Result {
  std::optional<Value> value;
  std::string error;           // The errno's name, for a system call that failed.
  std::vector<Value> outputs;  // What a system call filled in.
};
Result result_of(const stitch::Event& end);

// A kernel mark, in words and as named fields.
struct MarkDetails {
  std::string_view name;
  std::string text;
  std::vector<std::pair<std::string_view, Value>> fields;
};
MarkDetails details_of(const stitch::Event& mark);

// Strings are quoted, and values separated by commas.
std::string listed(const std::vector<Value>& values);
// " = -1 ENOENT", or nothing if there is no value.
std::string text_of(const Result& result);

// "app.pl:3".
std::string place_text(std::string_view file, uint32_t line);
// A line of a stack: "perl main::nap  app.pl:3", "libc.so.6`read" or "kernel`vfs_read".
std::string frame_text(const stitch::Function& function);

std::string_view name_of(wire::Layer layer);
std::string_view name_of(wire::End end);

}  // namespace stratrace::views
