// The rows of an associative array or an aggregation, by their keys.
#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace stratrace::d {

// Memory that is handed out up to a limit. What does not fit is a drop.
struct Budget {
  uint64_t left;
  uint64_t drops = 0;

  bool take(uint64_t size) {
    const bool fits = size <= left;
    left -= fits ? size : 0;
    drops += fits ? 0 : 1;
    return fits;
  }
};

// A tuple as bytes: eight for an integer, and for a string its text and NUL.
class Key {
 public:
  void clear() { size_ = 0; }
  void add(uint64_t number) { std::memcpy(extend(sizeof number), &number, sizeof number); }
  void add(const char* text) {
    const size_t size = std::strlen(text) + 1;
    std::memcpy(extend(size), text, size);
  }
  [[nodiscard]] std::string_view bytes() const { return {bytes_.data(), size_}; }

 private:
  char* extend(size_t size) {
    size_ += size;
    if (size_ > bytes_.size()) bytes_.resize(2 * size_);
    return &bytes_[size_ - size];
  }

  std::vector<char> bytes_;
  size_t size_ = 0;
};

class Table {
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Rows = std::unordered_map<std::string, std::unique_ptr<int64_t[]>, Hash, std::equal_to<>>;

 public:
  using Row = Rows::value_type;

  Table(size_t cells, Budget& budget) : cells_(cells), budget_(budget) {}

  // Null if there is none.
  int64_t* find(std::string_view key) {
    if (last_ == nullptr || last_->first != key) {
      const auto found = rows_.find(key);
      if (found == rows_.end()) return nullptr;
      last_ = &*found;
    }
    return last_->second.get();
  }

  // A new row is zeroed. Null if there is no room for one.
  int64_t* find_or_add(std::string_view key) {
    if (int64_t* cells = find(key)) return cells;
    if (!budget_.take(cost_of(key))) return nullptr;
    last_ = &*rows_.emplace(key, std::make_unique<int64_t[]>(cells_)).first;
    return last_->second.get();
  }

  void erase(std::string_view key) {
    const auto found = rows_.find(key);
    if (found == rows_.end()) return;
    budget_.left += cost_of(key);
    last_ = nullptr;
    rows_.erase(found);
  }

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] size_t cells() const { return cells_; }

 private:
  [[nodiscard]] size_t cost_of(std::string_view key) const {
    constexpr size_t kOverhead = 112;  // The node, its bucket and the allocator's headers.
    return kOverhead + key.size() + cells_ * sizeof(int64_t);
  }

  size_t cells_;
  Budget& budget_;
  Rows rows_;
  Row* last_ = nullptr;
};

}  // namespace stratrace::d
