// What the call probes make of a script frame's name, in a D script and in other tracers alike.
#pragma once

#include <string_view>
#include <utility>

#include "wire/record.h"

namespace stratrace::wire {

// Loading a file and collecting garbage are frames too, but no functions.
constexpr bool is_function(std::string_view name, uint32_t line) {
  return line != 0 || name.find(' ') == std::string_view::npos;
}

// Splits "Pkg::sub", "Class.method" or "Class#method".
constexpr std::pair<std::string_view, std::string_view> owner_and_name(Layer layer, std::string_view whole) {
  const bool is_perl = layer == Layer::perl;
  const size_t divide = is_perl ? whole.rfind("::") : whole.find_last_of(".#");
  if (divide == std::string_view::npos) return {"", whole};
  return {whole.substr(0, divide), whole.substr(divide + (is_perl ? 2 : 1))};
}

}  // namespace stratrace::wire
