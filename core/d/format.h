// The formats of printf(), printa() and system(), and the default ways of printing a value.
#pragma once

#include <optional>
#include <set>
#include <span>

#include "d/diagnostic.h"
#include "d/types.h"

namespace stratrace::d {

// A number, or for a string, a stack or a symbol the address of its text.
struct Value {
  const Type* type;
  uint64_t bits;

  [[nodiscard]] const char* text() const { return reinterpret_cast<const char*>(bits); }
};

struct Conversion {
  std::string before;  // The text that precedes it.
  std::string flags;
  int width = 0;
  int precision = -1;
  bool takes_width = false;
  bool takes_precision = false;
  bool of_aggregation = false;  // `%@`
  char letter = 0;

  [[nodiscard]] bool wants_string() const { return letter == 's' || letter == 'S'; }
  // What it needs, if `type` will not do; otherwise null.
  [[nodiscard]] const char* mismatch(const Type& type) const;
};

struct Format {
  Format() = default;
  // `function` is named in errors.
  Format(const Location& where, std::string_view function, std::string_view text);

  std::vector<Conversion> conversions;
  std::string after;
};

class Formatter {
 public:
  // For a terminal, control characters in strings are escaped. The script's own `literals` are left alone.
  void protect_terminal(std::set<std::string, std::less<>> literals) { literals_ = std::move(literals); }

  void convert(std::string& out, const Conversion& conversion, Value value) const;
  // `values` are as the checker has matched them with the conversions.
  void print(std::string& out, const Format& format, std::span<const Value> values) const;
  // As trace() does, or as a key is printed. `string_width` is 0 for no padding at all.
  void print_plainly(std::string& out, Value value, int string_width) const;

 private:
  [[nodiscard]] std::string shown(std::string_view text) const;

  std::optional<std::set<std::string, std::less<>>> literals_;
};

void print_bytes(std::string& out, std::string_view bytes);

}  // namespace stratrace::d
