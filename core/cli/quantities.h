// Numbers with units, as options take them. Each throws Error, naming `option`, if `text` is not one.
#pragma once

#include <cstdint>
#include <string_view>

namespace stratrace::cli {

// "5ms" or "1.5s", in nanoseconds. A bare number is in seconds.
uint64_t parse_duration(std::string_view option, std::string_view text);
// "64M" or "1.5GiB", in bytes. Units are powers of 1024.
uint64_t parse_size(std::string_view option, std::string_view text);

}  // namespace stratrace::cli
