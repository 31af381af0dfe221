// What the call probes make of a script frame's name, in a D script and in other tracers alike.
#pragma once

#include <string_view>
#include <utility>

#include "wire/record.h"
#include "wire/short_text.h"

namespace stratrace::wire {

// Loading a file and collecting garbage are frames too, but no functions.
constexpr bool is_function(std::string_view name, uint32_t line) { return line != 0 || !name.contains(' '); }

// Splits "Pkg::sub", "Class.method" or "Class#method".
constexpr std::pair<std::string_view, std::string_view> owner_and_name(Layer layer, std::string_view whole) {
  const bool is_perl = layer == Layer::perl;
  const size_t divide = is_perl ? whole.rfind("::") : whole.find_last_of(".#");
  if (divide == std::string_view::npos) return {"", whole};
  return {whole.substr(0, divide), whole.substr(divide + (is_perl ? 2 : 1))};
}

using ShortFile = ShortText<128>;

// Code compiled from a string has a file such as "(eval 12)" or "<rule-12>". Names are kept for good, so a
// service that compiles such code for each request would add to them for ever. Once there are many, the
// number becomes N.
constexpr std::string_view file_to_keep(std::string_view file, size_t functions_so_far, ShortFile& room) {
  if (functions_so_far < 1 << 15 || file.size() < 3 || file.size() >= sizeof(ShortFile::Characters) ||
      (file[0] != '(' && file[0] != '<'))
    return file;
  size_t stem = file.size() - 1;
  while (file[stem - 1] >= '0' && file[stem - 1] <= '9') --stem;
  if (stem == file.size() - 1 || file[stem - 1] == ':') return file;  // After a colon it is a line.
  return (room << std::string_view(file.data(), stem) << 'N' << file.back()).view();
}

}  // namespace stratrace::wire
