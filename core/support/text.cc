#include "support/text.h"

#include <fmt/format.h>

namespace stratrace {

std::string in_quotes(std::string_view bytes) { return fmt::format("{:?}", bytes); }

std::string printable(std::string_view bytes) {
  const std::string text = in_quotes(bytes);
  std::string bare;
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    // Quotes and backslashes need no escape here, so doing this twice changes nothing.
    if (text[i] == '\\' && text[++i] != '"' && text[i] != '\\') bare += '\\';
    bare += text[i];
  }
  return bare;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

}  // namespace stratrace
