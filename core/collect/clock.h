// One timeline for the agents' clock and the kernel's: nanoseconds since the run began.
#pragma once

#include <cstdint>

namespace stratrace::collect {

class Clock {
 public:
  Clock();

  // Whether agents read the TSC. If not, they read CLOCK_MONOTONIC.
  [[nodiscard]] bool uses_tsc() const { return uses_tsc_; }
  [[nodiscard]] int64_t wall_clock_at_start() const { return wall_clock_at_start_; }

  [[nodiscard]] int64_t now() const;
  [[nodiscard]] int64_t from_kernel(uint64_t monotonic) const {
    return static_cast<int64_t>(monotonic) - start_;
  }

  // A straight line through the latest reading of both clocks.
  struct Line {
    uint64_t ticks = 0;
    int64_t time = 0;
    int64_t slope = int64_t{1} << 32;  // Nanoseconds a tick, times 2^32.

    [[nodiscard]] int64_t at(uint64_t reading) const {
      return static_cast<int64_t>(time + (__int128_t{static_cast<int64_t>(reading - ticks)} * slope >> 32));
    }
  };
  [[nodiscard]] const Line& agent_line() const { return line_; }

  // Reads both clocks again, which follows any slewing of the kernel's. Returns the time.
  int64_t synchronise();

 private:
  [[nodiscard]] Line sample() const;

  bool uses_tsc_;
  int64_t start_;
  int64_t wall_clock_at_start_;
  Line line_;
  Line older_;  // The slope is measured from here.
  Line newer_;
};

}  // namespace stratrace::collect
