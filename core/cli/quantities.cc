#include "cli/quantities.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <string>

#include "support/error.h"
#include "support/text.h"

namespace stratrace::cli {
namespace {

uint64_t parse(std::string_view option, std::string_view text, const std::map<std::string, double>& units,
               std::string_view examples) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string unit(rest, text.data() + text.size());
  std::erase(unit, ' ');
  std::transform(unit.begin(), unit.end(), unit.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto scale = units.find(unit);
  if (error != std::errc() || scale == units.end() || !(number >= 0) || number * scale->second >= 0x1p62) {
    throw Error(fmt::format("{} {}: expected {}", option, in_quotes(text), examples), 2);
  }
  return std::llround(number * scale->second);
}

}  // namespace

uint64_t parse_duration(std::string_view option, std::string_view text) {
  return parse(option, text,
               {{"ns", 1},
                {"us", 1e3},
                {"µs", 1e3},
                {"ms", 1e6},
                {"", 1e9},
                {"s", 1e9},
                {"m", 60e9},
                {"min", 60e9},
                {"h", 3600e9}},
               "a duration, such as 500us, 5ms, 1.5s or 2m");
}

uint64_t parse_size(std::string_view option, std::string_view text) {
  std::map<std::string, double> units{{"", 1}, {"b", 1}};
  double scale = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    scale *= 1024;
    for (const char* suffix : {"", "b", "ib"}) units[prefix + suffix] = scale;
  }
  return parse(option, text, units, "a size, such as 500K, 64M or 2G");
}

}  // namespace stratrace::cli
