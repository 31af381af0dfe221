// Building text without libc or the heap.
#pragma once

#include <cstddef>
#include <string_view>

namespace stratrace {

// Text in a fixed buffer; what does not fit is dropped.
template <size_t Size>
class ShortText {
 public:
  constexpr ShortText& operator<<(std::string_view text) {
    for (const char c : text) *this << c;
    return *this;
  }
  constexpr ShortText& operator<<(char c) {
    if (size_ + 1 < Size) characters_.text[size_++] = c;
    return *this;
  }
  constexpr ShortText& operator<<(unsigned number) {
    if (number >= 10) *this << number / 10;
    return *this << static_cast<char>('0' + number % 10);
  }

  struct Characters {
    char text[Size];
  };
  [[nodiscard]] constexpr Characters characters() const { return characters_; }
  [[nodiscard]] constexpr const char* c_str() const { return characters_.text; }
  [[nodiscard]] constexpr std::string_view view() const { return {characters_.text, size_}; }

 private:
  Characters characters_{};
  size_t size_ = 0;
};

}  // namespace stratrace
