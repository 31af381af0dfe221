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

std::string_view name_of(wire::Layer layer);
std::string_view name_of(wire::End end);

}  // namespace stratrace::views
