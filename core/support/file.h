// Owners of descriptors and mappings, and whole reads and writes.
#pragma once

#include <sys/mman.h>

#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace stratrace {

class File {
 public:
  File() = default;
  explicit File(int descriptor, std::string name = {}) : descriptor_(descriptor), name_(std::move(name)) {}
  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  static File open_for_reading(const std::string& path);
  // Truncates. A trace holds paths and addresses, so only its owner may read it.
  static File create_private(const std::string& path);
  static File duplicate(int descriptor, std::string name);
  static File in_memory(const char* name);

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  int release() { return std::exchange(descriptor_, -1); }

  // Fills `buffer` unless the file ends first; returns how much was read.
  size_t read(std::span<char> buffer) const;
  // Throws OutputClosed if the reader of a pipe has gone, and Error for anything else.
  void write(std::string_view bytes) const;

 private:
  int descriptor_ = -1;
  std::string name_;
};

struct OutputClosed : std::exception {};

class Mapping {
 public:
  Mapping() = default;
  // With no descriptor, it is anonymous.
  Mapping(int descriptor, size_t offset, size_t size, int protection, int flags = MAP_SHARED);
  // Zeroed, and shared with children forked later.
  static Mapping shared(size_t size) { return {-1, 0, size, PROT_READ | PROT_WRITE}; }
  Mapping(Mapping&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  explicit operator bool() const { return data_ != nullptr; }
  template <typename T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

template <typename T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
std::string_view bytes_in(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace stratrace
