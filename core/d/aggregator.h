// The aggregating functions. Each keeps its state for one key in a few 64-bit cells.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "d/diagnostic.h"

namespace stratrace::d {

struct Aggregator {
  enum class Function : uint8_t { count, sum, min, max, avg, stddev, quantize, lquantize, llquantize };

  // Each throws CompileError if its parameters make no sense.
  static Aggregator powers_of_two();
  static Aggregator linear(const Location& where, int64_t base, int64_t limit, int64_t step);
  static Aggregator log_linear(const Location& where, int64_t factor, int64_t low, int64_t high,
                               int64_t steps);

  [[nodiscard]] bool is_distribution() const { return function >= Function::quantize; }
  [[nodiscard]] size_t cell_count() const;

  void add(int64_t* cells, int64_t value, int64_t increment) const {
    if (function > Function::sum) return add_slowly(cells, value, increment);
    __builtin_add_overflow(cells[0], value, &cells[0]);  // count() sums ones.
  }
  // For a distribution, what it is sorted by.
  [[nodiscard]] int64_t result(const int64_t* cells) const;
  // The table of a distribution, after an empty line. Counts are divided by `normal`.
  void print_distribution(std::string& out, const int64_t* cells, int64_t normal) const;

  bool operator==(const Aggregator&) const = default;

  Function function;
  // The least value of each bucket but the first.
  std::vector<int64_t> bounds;

 private:
  void add_slowly(int64_t* cells, int64_t value, int64_t increment) const;
  [[nodiscard]] int64_t value_of(size_t bucket) const;
  [[nodiscard]] std::string label_of(size_t bucket) const;
};

}  // namespace stratrace::d
