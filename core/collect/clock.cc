#include "collect/clock.h"

#include <algorithm>
#include <ctime>
#include <fstream>
#include <iterator>
#include <string>
#include <utility>

#include "abi/machine.h"

namespace stratrace::collect {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

int64_t read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// The kernel withdraws the TSC from this list if it finds it unstable.
bool tsc_is_stable() {
  std::ifstream sources("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  return std::count(std::istream_iterator<std::string>(sources), {}, "tsc") != 0;
}

}  // namespace

Clock::Clock()
    : uses_tsc_(tsc_is_stable()),
      start_(read_clock(CLOCK_MONOTONIC)),
      wall_clock_at_start_(read_clock(CLOCK_REALTIME)) {
  line_ = older_ = newer_ = uses_tsc_ ? sample() : Line{static_cast<uint64_t>(start_), 0};
}

int64_t Clock::now() const { return read_clock(CLOCK_MONOTONIC) - start_; }

// The tightest of a few tries, since any one may be interrupted.
Clock::Line Clock::sample() const {
  Line best;
  uint64_t best_gap = ~uint64_t{0};
  for (int attempt = 0; attempt < 4; ++attempt) {
    const uint64_t before = machine::cycle_counter();
    const int64_t time = now();
    const uint64_t gap = machine::cycle_counter() - before;
    if (gap < best_gap) best = {before + gap / 2, time};
    best_gap = std::min(best_gap, gap);
  }
  return best;
}

int64_t Clock::synchronise() {
  if (!uses_tsc_) return now();
  const Line reading = sample();
  // The TSC runs on, or starts again, while the machine is suspended; a slope measured across that is wrong.
  const bool jumped =
      older_.time != newer_.time && std::abs(line_.at(reading.ticks) - reading.time) > kSecond / 10;
  if (jumped) older_ = newer_ = reading;
  const auto ticks = static_cast<int64_t>(reading.ticks - older_.ticks);
  const int64_t slope =
      ticks > 0 ? static_cast<int64_t>((__int128_t{reading.time - older_.time} << 32) / ticks) : line_.slope;
  line_ = {reading.ticks, reading.time, slope};
  if (reading.time - newer_.time > kSecond) older_ = std::exchange(newer_, reading);
  return reading.time;
}

}  // namespace stratrace::collect
