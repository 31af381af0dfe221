// A probe description, and the names of a probe.
#pragma once

#include <string>

#include "d/syntax.h"

namespace stratrace::d {

struct ProbeName {
  std::string provider;  // Without a pid.
  std::string module;
  std::string function;
  std::string name;

  auto operator<=>(const ProbeName&) const = default;  // NOLINT(modernize-use-nullptr): it compares with 0
};

// Its fields are globs, and an empty one matches anything.
struct Description : ProbeName {
  Description(const Node& node, size_t fields);

  [[nodiscard]] bool names_process() const { return of_target || pid != 0; }
  [[nodiscard]] bool matches(const ProbeName& probe) const;

  std::string text;  // With all four fields.
  Location where;
  // What followed the provider's name.
  bool of_target = false;
  uint32_t pid = 0;
};

bool field_matches(std::string_view glob, std::string_view text);
inline bool is_literal(std::string_view glob) {
  return !glob.empty() && glob.find_first_of("*?[\\") == std::string_view::npos;
}

}  // namespace stratrace::d
