#include "support/notes.h"

#include <fmt/format.h>

#include <algorithm>

namespace stratrace {
namespace {

// A traced process supplies some of the text, so there are limits.
constexpr size_t kMaxNotes = 100;
constexpr size_t kMaxSubjects = 1000;
constexpr size_t kListedSubjects = 4;

}  // namespace

void Notes::add(const std::string& pattern, const std::string& subject) {
  const std::scoped_lock lock(mutex_);
  auto note = std::find_if(notes_.begin(), notes_.end(), [&](const Note& n) { return n.pattern == pattern; });
  if (note == notes_.end()) {
    if (notes_.size() == kMaxNotes) return;
    note = notes_.insert(note, {pattern, {}});
  }
  std::vector<std::string>& subjects = note->subjects;
  if (!subject.empty() && subjects.size() < kMaxSubjects && !std::ranges::contains(subjects, subject)) {
    subjects.push_back(subject);
  }
}

void Notes::clear() {
  const std::scoped_lock lock(mutex_);
  notes_.clear();
}

std::vector<std::string> Notes::lines() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> lines;
  for (const auto& [pattern, subjects] : notes_) {
    const size_t listed = std::min(subjects.size(), kListedSubjects);
    std::string list = fmt::format("{}", fmt::join(subjects.data(), subjects.data() + listed, ", "));
    if (listed < subjects.size()) {
      list += fmt::format(" and {}{} more", subjects.size() == kMaxSubjects ? "at least " : "",
                          subjects.size() - listed);
    }
    std::string& line = lines.emplace_back(pattern);
    if (const size_t place = line.find("{}"); place != std::string::npos && listed != 0)
      line.replace(place, 2, list);
  }
  return lines;
}

}  // namespace stratrace
