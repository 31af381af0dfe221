#include "d/options.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "support/text.h"

namespace stratrace::d {
namespace {

struct Unit {
  const char* suffix;
  uint64_t factor;
};

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kKilo = 1 << 10, kMega = 1 << 20, kGiga = 1 << 30, kTera = uint64_t{1} << 40;
constexpr Unit kSizes[] = {{"", 1},      {"k", kKilo},  {"kb", kKilo}, {"m", kMega}, {"mb", kMega},
                           {"g", kGiga}, {"gb", kGiga}, {"t", kTera},  {"tb", kTera}};
constexpr Unit kRates[] = {{"", 1}, {"hz", 1}};
constexpr Unit kTimes[] = {{"ns", 1},
                           {"nsec", 1},
                           {"us", 1000},
                           {"usec", 1000},
                           {"ms", 1'000'000},
                           {"msec", 1'000'000},
                           {"s", kSecond},
                           {"sec", kSecond},
                           {"m", 60 * kSecond},
                           {"min", 60 * kSecond},
                           {"h", 3600 * kSecond},
                           {"hour", 3600 * kSecond},
                           {"d", 86400 * kSecond},
                           {"day", 86400 * kSecond}};

std::optional<uint64_t> parse_in(std::span<const Unit> units, std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc()) return std::nullopt;
  const std::string suffix(end, text.end());
  for (const Unit& unit : units) {
    if (strcasecmp(unit.suffix, suffix.c_str()) == 0 && !__builtin_mul_overflow(number, unit.factor, &number))
      return number;
  }
  return std::nullopt;
}

constexpr std::pair<std::string_view, bool Options::*> kSwitches[] = {
    {"aggsortkey", &Options::sort_by_key},
    {"aggsortrev", &Options::sort_reversed},
    {"argref", &Options::allow_unused_arguments},
    {"defaultargs", &Options::default_arguments},
    {"destructive", &Options::destructive},
    {"empty", &Options::allow_empty},
    {"flowindent", &Options::flow_indent},
    {"quiet", &Options::quiet},
    {"rawbytes", &Options::raw_bytes},
    {"zdefs", &Options::allow_no_probes}};

struct Quantity {
  std::string_view name;
  uint64_t Options::* field;
  uint64_t least;
  uint64_t most;
};

constexpr Quantity kQuantities[] = {{"aggsize", &Options::aggregation_memory, 1, kTera},
                                    {"aggsortkeypos", &Options::sort_key_position, 0, kKilo},
                                    {"aggsortpos", &Options::sort_position, 0, kKilo},
                                    {"bufsize", &Options::buffer_size, 0, kTera},
                                    {"dynvarsize", &Options::variable_memory, 1, kTera},
                                    {"jstackframes", &Options::user_frames, 0, kMega},
                                    {"nspec", &Options::speculation_count, 0, 64 * kKilo},
                                    {"specsize", &Options::speculation_size, 1, kTera},
                                    {"stackframes", &Options::kernel_frames, 0, kMega},
                                    {"stackindent", &Options::stack_indent, 0, kKilo},
                                    {"strsize", &Options::string_size, 1, 64 * kKilo},
                                    {"ustackframes", &Options::user_frames, 0, kMega}};

// These tune machinery that Stratrace does not have, and change no result.
constexpr std::string_view kIdleSizes = "jstackstrsize iregs tregs";
constexpr std::string_view kIdleRates = "aggrate cleanrate statusrate switchrate";
constexpr std::string_view kIdleOthers =
    "amin bufresize core debug errtags grabanon kdefs knodefs lazyload libdir linkmode linktype mangled "
    "nolibs pgmax stdc strip temporal udefs unodefs verbose version";

bool is_among(std::string_view names, std::string_view name) {
  const std::vector<std::string_view> list = split(names, ' ');
  return std::ranges::contains(list, name);
}

}  // namespace

std::optional<uint64_t> parse_interval(std::string_view text) {
  if (const auto rate = parse_in(kRates, text))
    return *rate == 0 ? std::nullopt : std::optional(kSecond / *rate);
  return parse_in(kTimes, text);
}

bool Options::is_dynamic(std::string_view name) {
  return is_among(kIdleRates, name) || name.starts_with("aggsort") ||
         is_among("flowindent quiet rawbytes stackindent", name);
}

std::optional<std::string> Options::set(std::string_view setting) {
  const std::string_view name = setting.substr(0, setting.find('='));
  const std::string_view value = setting.substr(std::min(name.size() + 1, setting.size()));
  std::string invalid = "Invalid value for specified option";
  for (const auto& [known, field] : kSwitches) {
    if (known != name) continue;
    const bool on = value.empty() || is_among("yes enable enabled true on set 1", value);
    if (!on && !is_among("no disable disabled false off unset 0", value)) return invalid;
    this->*field = on;
    return std::nullopt;
  }
  for (const Quantity& quantity : kQuantities) {
    if (quantity.name != name) continue;
    const std::optional<uint64_t> number = parse_in(kSizes, value);
    if (!number || *number < quantity.least || *number > quantity.most)
      return fmt::format("{}: it takes from {} to {}", invalid, quantity.least, quantity.most);
    this->*quantity.field = *number;
    return std::nullopt;
  }
  if (name == "evaltime") {
    const std::vector<std::string_view> times = split("exec preinit postinit main", ' ');
    const auto found = std::find(times.begin(), times.end(), value);
    if (found == times.end()) return invalid + ": it takes exec, preinit, postinit or main";
    eval_time = static_cast<EvalTime>(found - times.begin());
    return std::nullopt;
  }
  if (name == "bufpolicy") {
    if (!is_among("switch fill ring", value)) return invalid + ": it takes switch, fill or ring";
    ring_buffer = value == "ring";
    return std::nullopt;
  }
  if (is_among(kIdleSizes, name)) return parse_in(kSizes, value) ? std::nullopt : std::optional(invalid);
  if (is_among(kIdleRates, name)) return parse_interval(value) ? std::nullopt : std::optional(invalid);
  if (is_among(kIdleOthers, name)) return std::nullopt;
  if (is_among("agghist aggpack aggzoom cpu encoding", name)) return "Stratrace does not support this option";
  return "Invalid option name";
}

}  // namespace stratrace::d
