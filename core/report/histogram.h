// Durations, kept to within 2% in a few hundred buckets.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace stratrace::report {

class Histogram {
 public:
  void add(uint64_t value) {
    const unsigned shift = std::bit_width(value >> (kPrecision + 1));
    const size_t bucket = (size_t{shift} << kPrecision) + (value >> shift);
    if (bucket - first_ >= counts_.size()) [[unlikely]]
      widen(bucket);
    ++counts_[bucket - first_];
    least_ = std::min(least_, value);
    most_ = std::max(most_, value);
  }

  // By nearest rank.
  [[nodiscard]] std::optional<uint64_t> percentile(unsigned percent) const {
    uint64_t total = 0;
    for (const uint64_t count : counts_) total += count;
    if (total == 0) return std::nullopt;
    const uint64_t rank = (total * percent + 99) / 100;
    if (rank == total) return most_;
    if (rank == 1) return least_;
    size_t bucket = first_;
    for (uint64_t seen = counts_[0]; seen < rank;) seen += counts_[++bucket - first_];
    const size_t shift = std::max<size_t>(bucket >> kPrecision, 1) - 1;
    return std::clamp(((bucket - (shift << kPrecision)) << shift) + (uint64_t{1} << shift) / 2, least_,
                      most_);
  }

 private:
  static constexpr unsigned kPrecision = 5;  // Bits after the leading one.

  void widen(size_t bucket) {
    if (counts_.empty()) first_ = bucket;
    if (bucket < first_) counts_.insert(counts_.begin(), first_ - bucket, 0);
    first_ = std::min(first_, bucket);
    counts_.resize(std::max(counts_.size(), bucket - first_ + 1));
  }

  std::vector<uint64_t> counts_;
  size_t first_ = 0;
  uint64_t least_ = ~uint64_t{0};
  uint64_t most_ = 0;
};

}  // namespace stratrace::report
