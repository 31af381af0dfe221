// The options of `stratrace report`.
#pragma once

#include <optional>
#include <string>

namespace stratrace::cli {

struct ReportOptions {
  std::optional<std::string> old_input;  // For --diff.
  std::optional<std::string> function;
  size_t slowest = 3;
  std::string by;
  std::string sort;
  std::optional<size_t> top;
  bool json = false;
};

}  // namespace stratrace::cli
