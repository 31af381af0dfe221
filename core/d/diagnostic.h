// Compile errors. Each has a place, a tag that never changes, and a reason.
#pragma once

#include <utility>

#include "support/error.h"

namespace stratrace::d {

struct Location {
  std::string_view lead;  // Names the script, as in "failed to compile script a.d".
  std::string_view file;  // Empty unless the line is from an included file.
  int line = 0;
};

class CompileError : public Error {
 public:
  CompileError(const Location& where, std::string_view tag, std::string_view reason);
  [[nodiscard]] const std::string& tag() const { return tag_; }

 private:
  std::string tag_;
};

[[noreturn]] void fail_with(const Location& where, std::string_view tag, fmt::string_view format,
                            fmt::format_args arguments);

template <typename... Arguments>
[[noreturn]] void fail(const Location& where, std::string_view tag, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  fail_with(where, tag, format, fmt::make_format_args(arguments...));
}

}  // namespace stratrace::d
