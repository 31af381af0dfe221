// The subroutines that deal in strings. Where C's would give a null pointer, these give the empty string,
// which compares equal to NULL.
#include <algorithm>
#include <charconv>

#include "d/machine.h"
#include "d/subroutine.h"
#include "support/text.h"

namespace stratrace::d {
namespace {

using In = const Arguments&;
using Text = std::string_view;

constexpr size_t kNone = Text::npos;

uint64_t rest_from(Machine& m, Text text, size_t start) {
  return m.memory().keep(start == kNone ? "" : text.substr(start));
}

Text without_last_slashes(Text path) { return path.substr(0, path.find_last_not_of('/') + 1); }

uint64_t last_component(Machine& m, In in) {
  const Text path = without_last_slashes(in.text(0));
  return m.memory().keep(!path.empty() ? base_name(path) : in.text(0).empty() ? "." : "/");
}

uint64_t folder(Machine& m, In in) {
  const Text path = without_last_slashes(in.text(0));
  const Text parent = without_last_slashes(path.substr(0, path.size() - base_name(path).size()));
  return m.memory().keep(!parent.empty() ? parent : in.text(0).starts_with('/') ? "/" : ".");
}

uint64_t clean_path(Machine& m, In in) {
  const bool absolute = in.text(0).starts_with('/');
  std::vector<Text> kept;
  for (const Text part : split(in.text(0), '/')) {
    const bool can_climb = !kept.empty() && kept.back() != "..";
    if (part == ".." && can_climb) kept.pop_back();
    if (!part.empty() && part != "." && (part != ".." || !(can_climb || absolute))) kept.push_back(part);
  }
  std::string path;
  for (const Text part : kept) path.append(absolute || !path.empty() ? "/" : "").append(part);
  return m.memory().keep(!path.empty() || in.text(0).empty() ? path : absolute ? "/" : ".");
}

uint64_t index_of(Machine& /*machine*/, In in) {
  const Text text = in.text(0);
  return text.find(in.text(1), std::clamp<int64_t>(in.integer(2), 0, std::ssize(text)));
}

uint64_t last_index_of(Machine& /*machine*/, In in) {
  const int64_t start = in.integer(2, INT64_MAX);
  return start < 0 && !in.text(1).empty() ? kNone : in.text(0).rfind(in.text(1), std::max<int64_t>(start, 0));
}

// As Perl's: a negative index counts from the end, and a negative length leaves that many off it.
uint64_t part_of(Machine& m, In in) {
  const Text text = in.text(0);
  const int64_t size = std::ssize(text);
  const int64_t index = static_cast<int32_t>(in[1]);
  const int64_t length = static_cast<int32_t>(in.integer(2, INT32_MAX));
  const int64_t start = index < 0 ? size + index : index;
  const int64_t first = std::clamp<int64_t>(start, 0, size);
  const int64_t end = std::clamp(length < 0 ? size + length : start + length, first, size);
  return m.memory().keep(text.substr(first, end - first));
}

uint64_t next_token(Machine& m, In in) {
  std::string& rest = m.token_rest();
  if (!in.text(0).empty()) rest = in.text(0);
  rest.erase(0, rest.find_first_not_of(in.text(1)));
  const size_t length = rest.find_first_of(in.text(1));
  const uint64_t token = m.memory().keep(Text(rest).substr(0, length));
  rest.erase(0, length);
  return token;
}

int base_in(In in) {
  const int64_t base = in.integer(1, 10);
  if (base < 2 || base > 36) throw Fault{Fault::illegal};
  return static_cast<int>(base);
}

uint64_t number_to_text(Machine& m, In in) {
  const int base = base_in(in);
  char digits[72];
  char* const end = base == 10 ? std::to_chars(digits, std::end(digits), in.integer(0)).ptr
                               : std::to_chars(digits, std::end(digits), in[0], base).ptr;
  return m.memory().keep((base == 16 ? "0x" : base == 8 && in[0] != 0 ? "0" : "") + std::string(digits, end));
}

template <char kFirst, char kLast>
uint64_t change_case(Machine& m, In in) {
  std::string text(in.text(0));
  for (char& c : text) c ^= c >= kFirst && c <= kLast ? 'a' - 'A' : 0;
  return m.memory().keep(text);
}

constexpr Subroutine kStringSubroutines[] = {
    {"basename", "string", "s", last_component},
    {"cleanpath", "string", "s", clean_path},
    {"dirname", "string", "s", folder},
    {"index", "int", "ss|i", index_of},
    {"lltostr", "string", "i|i", number_to_text},
    {"rindex", "int", "ss|i", last_index_of},
    {"strchr", "string", "si",
     [](Machine& m, In in) { return rest_from(m, in.text(0), in.text(0).find(static_cast<char>(in[1]))); }},
    {"strjoin", "string", "ss",
     [](Machine& m, In in) { return m.memory().keep(std::string(in.text(0)).append(in.text(1))); }},
    {"strlen", "size_t", "s", [](Machine&, In in) { return in.text(0).size(); }},
    {"strrchr", "string", "si",
     [](Machine& m, In in) { return rest_from(m, in.text(0), in.text(0).rfind(static_cast<char>(in[1]))); }},
    {"strstr", "string", "ss",
     [](Machine& m, In in) { return rest_from(m, in.text(0), in.text(0).find(in.text(1))); }},
    {"strtok", "string", "ss", next_token},
    {"strtoll", "int64_t", "s|i",
     [](Machine&, In in) -> uint64_t {
       return std::strtoll(std::string(in.text(0)).c_str(), nullptr, base_in(in));
     }},
    {"substr", "string", "si|i", part_of},
    {"tolower", "string", "s", change_case<'A', 'Z'>},
    {"toupper", "string", "s", change_case<'a', 'z'>},
};

}  // namespace

std::span<const Subroutine> string_subroutines() { return kStringSubroutines; }

}  // namespace stratrace::d
