// tick-N. It runs on the trace's own clock, so it falls in true order among the other probes, live or not.
#include "providers/dispatcher.h"
#include "providers/timers.h"

namespace stratrace::providers {
namespace {

std::vector<d::ProbeName> tick_probes(const d::Description& description) {
  return timer_probes(description, "tick-", {1, 10, 100, 500, 1000, 5000});
}

class Tick : public Provider {
  struct Timer {
    uint64_t interval;
    uint64_t due;
    d::Enablings enablings;
  };

  [[nodiscard]] bool claims(const d::Description& description) const override {
    return !tick_probes(description).empty();
  }
  [[nodiscard]] bool follows_threads() const override { return false; }
  Match match(const d::Description& description, Subject& /*subject*/) override {
    return {tick_probes(description)};
  }
  void prepare(const Request& request, session::Options& /*options*/) override {
    request.refuse_arguments(0, "it fires in the tracer, and has no program counter");
    request.refuse_copies("it fires in the tracer");
  }

  void start() override {
    for (const d::ProbeName& probe : distinct_probes(requests_, tick_probes))
      timers_.push_back({interval_of(probe), interval_of(probe), enablings_of(probe)});
  }

  uint64_t advance(uint64_t time) override {
    const uint64_t origin = dispatcher_->timer_origin();
    uint64_t next = UINT64_MAX;
    for (Timer& timer : timers_) {
      if (timer.due <= time - origin) {
        fire(timer.enablings, dispatcher_->own_firing(origin + timer.due));
        timer.due += timer.interval;
      }
      next = std::min(next, origin + timer.due);
    }
    return next;
  }

  std::vector<Timer> timers_;
};

}  // namespace

std::unique_ptr<Provider> tick_provider() { return std::make_unique<Tick>(); }

}  // namespace stratrace::providers
