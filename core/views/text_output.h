// Buffered text that reaches its file in whole lines.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <vector>

#include "support/file.h"

namespace stratrace::views {

class TextOutput {
 public:
  explicit TextOutput(File file) : file_(std::move(file)) {}

  fmt::memory_buffer& buffer() { return buffer_; }
  // Call between lines.
  void flush_if_full() {
    if (buffer_.size() >= kFull) flush();
  }
  void flush() {
    const std::string_view text(buffer_.data(), buffer_.size());
    buffer_.clear();
    file_.write(text);
  }

 private:
  static constexpr size_t kFull = 64 << 10;

  File file_;
  fmt::memory_buffer buffer_;
};

inline void append(fmt::memory_buffer& out, std::string_view text) {
  out.append(text.data(), text.data() + text.size());
}

inline void append(fmt::memory_buffer& out, uint64_t number) {
  const fmt::format_int digits(number);
  out.append(digits.data(), digits.data() + digits.size());
}

// Something that a view works out once for each function.
template <typename T>
class PerFunction {
 public:
  template <typename Function, typename Make>
  const T& get(const Function& function, Make make) {
    if (function.index >= items_.size()) items_.resize(function.index + 1);
    std::optional<T>& item = items_[function.index];
    return item ? *item : item.emplace(make(function));
  }

 private:
  std::vector<std::optional<T>> items_;
};

}  // namespace stratrace::views
