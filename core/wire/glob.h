// Shell-style patterns: `*`, `?`, `[a-z]`, `[!a-z]` and `\`. The agent may not call libc, and the tracer must
// agree with it, so both use this rather than fnmatch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

namespace stratrace::wire {

namespace detail {

// How many characters of `pattern` make up its first element if that matches `c`; otherwise 0.
constexpr size_t match_one(std::string_view pattern, unsigned char c) {
  const auto at = [&](size_t i) { return static_cast<unsigned char>(pattern[i]); };
  if (at(0) == '?') return 1;
  if (at(0) == '\\' && pattern.size() > 1) return at(1) == c ? 2 : 0;
  if (at(0) == '[' && pattern.size() > 2) {
    const bool negated = at(1) == '!' || at(1) == '^';
    const size_t first = negated ? 2 : 1;
    bool found = false;
    for (size_t i = first; i < pattern.size(); ++i) {
      if (at(i) == ']' && i != first) return found != negated ? i + 1 : 0;
      const bool range = i + 2 < pattern.size() && at(i + 1) == '-' && at(i + 2) != ']';
      found |= c >= at(i) && c <= at(range ? i + 2 : i);
      i += range ? 2 : 0;
    }
  }
  return at(0) == c ? 1 : 0;
}

// No character from `_` up is special.
constexpr bool is_plain(char c) { return c >= '_'; }

[[gnu::noinline]] constexpr bool match_all(std::string_view pattern, std::string_view text) {
  std::string_view after_star;
  std::string_view text_at_star;
  bool star = false;
  while (!text.empty()) {
    if (!pattern.empty() && pattern[0] == '*') {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      star = true;
      after_star = pattern;
      text_at_star = text;
    } else if (const size_t used = pattern.empty() ? 0 : match_one(pattern, text[0])) {
      pattern.remove_prefix(used);
      text.remove_prefix(1);
    } else if (star) {
      do text_at_star.remove_prefix(1);
      while (is_plain(after_star[0]) && !text_at_star.empty() && text_at_star[0] != after_star[0]);
      pattern = after_star;
      text = text_at_star;
    } else {
      return false;
    }
  }
  while (!pattern.empty() && pattern[0] == '*') pattern.remove_prefix(1);
  return pattern.empty();
}

}  // namespace detail

// Most patterns differ in their first character, which is much quicker to see.
constexpr bool glob_matches(std::string_view pattern, std::string_view text) {
  return (pattern.empty() || !detail::is_plain(pattern[0]) || text.starts_with(pattern[0])) &&
         detail::match_all(pattern, text);
}

constexpr bool any_glob_matches(std::span<const std::string_view> patterns, std::string_view text) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) { return glob_matches(pattern, text); });
}

// Whether a pattern picks a script function: by its name, its file, or its file's base name.
constexpr bool glob_picks(std::string_view pattern, std::string_view name, std::string_view file) {
  std::string_view base = file;
  base.remove_prefix(file.rfind('/') + 1);
  return glob_matches(pattern, name) ||
         (!file.empty() && (glob_matches(pattern, file) || glob_matches(pattern, base)));
}

}  // namespace stratrace::wire
