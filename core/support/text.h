// Making text from a traced process safe to show.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stratrace {

// In double quotes, as valid UTF-8 on one line: control characters and stray bytes become escapes.
std::string in_quotes(std::string_view bytes);

// The same without the quotes.
std::string printable(std::string_view bytes);

std::vector<std::string_view> split(std::string_view text, char separator);

inline std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// "libc" for "libc.so.6".
inline std::string_view module_stem(std::string_view name) { return name.substr(0, name.find(".so")); }

}  // namespace stratrace
