// Failures that end a command. The message says what failed, on what, why, and what to do next.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>

namespace stratrace {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int exit_status = 1)
      : std::runtime_error(message), exit_status_(exit_status) {}
  [[nodiscard]] int exit_status() const { return exit_status_; }

 private:
  int exit_status_;
};

// Returns `result`, or throws if it is a libc function's way of failing.
template <typename T>
T checked(T result, std::string_view action) {
  if (result < 0) throw Error(fmt::format("cannot {}: {}", action, std::strerror(errno)));
  return result;
}

}  // namespace stratrace
