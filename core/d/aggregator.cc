#include "d/aggregator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace stratrace::d {
namespace {

using Function = Aggregator::Function;
using Wide = __int128_t;

constexpr size_t kZeroBucket = 63;
constexpr int64_t kMaxBuckets = UINT16_MAX;

// The cells of min, max, avg and stddev. A sum and a sum of squares take two each.
enum Cell : uint8_t { kCount, kValue, kSquares = 3, kCellCount = 5 };

Wide wide_at(const int64_t* cells) {
  Wide value = 0;
  std::memcpy(&value, cells, sizeof value);
  return value;
}

void add_wide(int64_t* cells, Wide amount) {
  __builtin_add_overflow(wide_at(cells), amount, &amount);
  std::memcpy(cells, &amount, sizeof amount);
}

int64_t square_root(__uint128_t square) {
  uint64_t root = 0;
  for (uint64_t bit = uint64_t{1} << 63; bit != 0; bit >>= 1) {
    if (__uint128_t{root | bit} * (root | bit) <= square) root |= bit;
  }
  return static_cast<int64_t>(root);
}

}  // namespace

Aggregator Aggregator::powers_of_two() {
  Aggregator made{Function::quantize};
  // A negative bucket holds the values whose magnitude is in the positive one's range.
  for (int power = 62; power > 0; --power) made.bounds.push_back(1 - (int64_t{1} << power));
  made.bounds.push_back(0);
  for (int power = 0; power < 63; ++power) made.bounds.push_back(int64_t{1} << power);
  return made;
}

Aggregator Aggregator::linear(const Location& where, int64_t base, int64_t limit, int64_t step) {
  if (base != static_cast<int32_t>(base))
    fail(where, "D_LQUANT_BASEVAL", "lquantize( ) argument #2 must be a 32-bit quantity");
  if (limit != static_cast<int32_t>(limit))
    fail(where, "D_LQUANT_LIMVAL", "lquantize( ) argument #3 must be a 32-bit quantity");
  if (limit <= base) fail(where, "D_LQUANT_MISMATCH", "lquantize( ) base must be less than its limit");
  if (step <= 0) fail(where, "D_LQUANT_STEPVAL", "lquantize( ) step must be a positive integer constant");
  const int64_t levels = (limit - base) / step;
  if (levels == 0) fail(where, "D_LQUANT_STEPLARGE", "lquantize( ) step is larger than its range");
  if (levels > kMaxBuckets)
    fail(where, "D_LQUANT_STEPSMALL", "lquantize( ) step is too small: it makes over {} levels", kMaxBuckets);
  Aggregator made{Function::lquantize};
  for (int64_t level = 0; level <= levels; ++level) made.bounds.push_back(base + level * step);
  return made;
}

Aggregator Aggregator::log_linear(const Location& where, int64_t factor, int64_t low, int64_t high,
                                  int64_t steps) {
  if (factor < 2 || factor > kMaxBuckets)
    fail(where, "D_LLQUANT_FACTORSMALL", "llquantize( ) factor must be from 2 to {}", kMaxBuckets);
  if (low < 0 || low >= high)
    fail(where, "D_LLQUANT_MAGRANGE", "llquantize( ) high magnitude must be greater than low magnitude");
  if (steps < factor || steps > kMaxBuckets) {
    fail(where, "D_LLQUANT_FACTORNSTEPS", "llquantize( ) steps per magnitude must be from its factor to {}",
         kMaxBuckets);
  }
  int64_t power = factor;
  while (power < steps) power *= factor;
  if (steps % factor != 0 || power % steps != 0) {
    fail(where, "D_LLQUANT_FACTOREVEN",
         "llquantize( ) steps per magnitude must be a multiple of its factor, and divide a power of it");
  }
  Aggregator made{Function::llquantize};
  int64_t start = 1;
  for (int64_t magnitude = 0; magnitude <= high; ++magnitude) {
    int64_t end = 0;
    if (__builtin_mul_overflow(start, factor, &end) || std::ssize(made.bounds) > kMaxBuckets)
      fail(where, "D_LLQUANT_MAGTOOBIG", "llquantize( ) high magnitude is too large");
    for (int64_t bound = start; magnitude >= low && bound < end; bound += std::max<int64_t>(end / steps, 1))
      made.bounds.push_back(bound);
    start = end;
  }
  made.bounds.push_back(start);
  return made;
}

size_t Aggregator::cell_count() const {
  return is_distribution() ? bounds.size() + 1 : function <= Function::sum ? 1 : size_t{kCellCount};
}

void Aggregator::add_slowly(int64_t* cells, int64_t value, int64_t increment) const {
  if (is_distribution()) {
    int64_t& bucket = function == Function::quantize && value >= 0
                          ? cells[kZeroBucket + std::bit_width(static_cast<uint64_t>(value))]
                          : cells[std::upper_bound(bounds.begin(), bounds.end(), value) - bounds.begin()];
    __builtin_add_overflow(bucket, increment, &bucket);
    return;
  }
  const bool first = cells[kCount]++ == 0;
  if (function == Function::min || function == Function::max) {
    if (first || (function == Function::min) == (value < cells[kValue])) cells[kValue] = value;
    return;
  }
  add_wide(cells + kValue, value);
  if (function == Function::stddev) add_wide(cells + kSquares, Wide{value} * value);
}

int64_t Aggregator::result(const int64_t* cells) const {
  if (function <= Function::sum) return cells[0];
  if (function <= Function::max) return cells[kValue];
  if (is_distribution()) {
    long double total = 0;
    for (size_t bucket = 0; bucket < cell_count(); ++bucket)
      total += static_cast<long double>(value_of(bucket)) * cells[bucket];
    return static_cast<int64_t>(std::clamp<long double>(total, INT64_MIN, INT64_MAX));
  }
  if (cells[kCount] == 0) return 0;
  const Wide mean = wide_at(cells + kValue) / cells[kCount];
  if (function == Function::avg) return static_cast<int64_t>(mean);
  return square_root(static_cast<__uint128_t>(wide_at(cells + kSquares)) / cells[kCount] - mean * mean);
}

int64_t Aggregator::value_of(size_t bucket) const {
  const bool by_upper_bound = bucket == 0 || (function == Function::quantize && bucket < kZeroBucket);
  return by_upper_bound ? bounds[bucket] - 1 : bounds[bucket - 1];
}

std::string Aggregator::label_of(size_t bucket) const {
  if (function != Function::quantize && bucket == 0) return fmt::format("< {}", bounds.front());
  if (function != Function::quantize && bucket == bounds.size()) return fmt::format(">= {}", bounds.back());
  return std::to_string(value_of(bucket));
}

void Aggregator::print_distribution(std::string& out, const int64_t* cells, int64_t normal) const {
  const std::span counts(cells, cell_count());
  const auto used = [](int64_t count) { return count != 0; };
  size_t first = std::find_if(counts.begin(), counts.end(), used) - counts.begin();
  size_t last = counts.rend() - std::find_if(counts.rbegin(), counts.rend(), used) - 1;
  if (first == counts.size()) first = last = function == Function::quantize ? kZeroBucket : 1;
  // An empty bucket is shown at each end.
  first -= first != 0 ? 1 : 0;
  last = std::min(last + 1, counts.size() - 1);

  long double total = 0;
  for (const int64_t count : counts) total += std::fabs(static_cast<long double>(count));
  const bool negatives = *std::min_element(counts.begin(), counts.end()) < 0;
  const bool positives = *std::max_element(counts.begin(), counts.end()) > 0;
  constexpr size_t kWidth = 40;
  const size_t left = !negatives ? 0 : positives ? kWidth / 2 : kWidth;
  const size_t right = kWidth - left;

  out += fmt::format("\n{:>16} {:>41} {:<9}\n", "value", "------------- Distribution -------------", "count");
  for (size_t bucket = first; bucket <= last; ++bucket) {
    const int64_t count = counts[bucket];
    const long double share = count == 0 ? 0 : std::fabs(static_cast<long double>(count)) / total;
    const std::string bar(std::lround(share * std::max(left, right)), '@');
    out += fmt::format("{:>16} {:>{}}|{:<{}} {:<9}\n", label_of(bucket), count < 0 ? bar : "", left,
                       count > 0 ? bar : "", right, count / normal);
  }
}

}  // namespace stratrace::d
