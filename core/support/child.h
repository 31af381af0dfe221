// Running another program to its end. It is looked for on the PATH, and starts with every signal at its
// default.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace stratrace {

// `streams` become its stdin, stdout and stderr. Returns its wait status, or throws Error if it cannot be
// run.
int run_child(const std::vector<std::string>& command, std::array<int, 3> streams);

struct Captured {
  int status;
  std::string output;
  std::string errors;
};

Captured capture_child(const std::vector<std::string>& command, std::string_view input);

}  // namespace stratrace
