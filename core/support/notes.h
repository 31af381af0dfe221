// The closing lines of a run: one for each thing that it could not see, with the cause and the cure.
#pragma once

#include <mutex>
#include <string>
#include <vector>

namespace stratrace {

// Safe to use from several threads.
class Notes {
 public:
  void add(const std::string& line) { add(line, {}); }
  // Notes with the same `pattern` become one line, with their subjects listed in place of its `{}`.
  void add(const std::string& pattern, const std::string& subject);

  void clear();

  [[nodiscard]] std::vector<std::string> lines() const;

 private:
  struct Note {
    std::string pattern;
    std::vector<std::string> subjects;
  };
  mutable std::mutex mutex_;
  std::vector<Note> notes_;
};

}  // namespace stratrace
