// Watching for a call that takes too long, whether or not it ever ends.
#pragma once

#include <map>

#include "stitch/event.h"

namespace stratrace::flight {

struct Trigger {
  std::string name;  // A glob.
  uint64_t duration;
};

class Triggers : public stitch::EventSink {
 public:
  explicit Triggers(std::vector<Trigger> triggers) : triggers_(std::move(triggers)) {}

  struct SlowCall {
    std::string name;
    uint64_t limit;
    bool ended;
  };
  // The first call that has passed its limit by `time`, since the last rearm().
  const std::optional<SlowCall>& slow_call(uint64_t time);
  // Calls that have passed their limits already will not count again.
  void rearm(uint64_t time);

  void event(const stitch::Event& event) override;

 private:
  using Place = std::pair<uint64_t, uint32_t>;  // A lane, and a depth in it.
  struct Watched {
    const stitch::Function* function;
    uint64_t deadline;
  };

  uint64_t limit_of(const stitch::Function& function);

  std::vector<Trigger> triggers_;
  std::vector<std::optional<uint64_t>> limits_;  // By function.
  std::map<Place, Watched> watched_;
  std::optional<SlowCall> slow_;
  Place slow_place_;
};

}  // namespace stratrace::flight
