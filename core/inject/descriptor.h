// Ownership of a descriptor and of memory, for code that may not call libc.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <utility>

#include "abi/syscall.h"

namespace stratrace::sys {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(long result) : number_(result < 0 ? -1 : static_cast<int>(result)) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) own(SYS_close, number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

class Mapping {
 public:
  Mapping() = default;
  explicit Mapping(size_t size, int protection = PROT_READ | PROT_WRITE,
                   int flags = MAP_PRIVATE | MAP_ANONYMOUS, int descriptor = -1) {
    const long result = own(SYS_mmap, 0, size, protection, flags, descriptor, 0);
    if (failed(result)) return;
    data_ = reinterpret_cast<char*>(result);
    size_ = size;
  }
  Mapping(Mapping&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping() {
    if (data_ != nullptr) own(SYS_munmap, data_, size_);
  }

  explicit operator bool() const { return data_ != nullptr; }
  [[nodiscard]] size_t size() const { return size_; }
  template <typename T = char>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(data_);
  }
  // Keeps the memory for the life of the process.
  template <typename T>
  T* release() {
    return reinterpret_cast<T*>(std::exchange(data_, nullptr));
  }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace stratrace::sys
