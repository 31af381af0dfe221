// profile-N: a sample of each traced thread, whenever it has used another interval of CPU time.
#include "providers/dispatcher.h"
#include "providers/timers.h"
#include "recording/block.h"

namespace stratrace::providers {
namespace {

class Profile : public Provider {
  static std::vector<d::ProbeName> probes_for(const d::Description& description) {
    return timer_probes(description, "profile-", {97, 199, 499, 997, 1999, 4001, 4999});
  }

  [[nodiscard]] bool claims(const d::Description& description) const override {
    return !probes_for(description).empty();
  }
  Match match(const d::Description& description, Subject& subject) override {
    if (subject.is_recording)
      fail(description.where, "D_UNSUPPORTED", "{} needs a live program: a recording holds no samples",
           description.text);
    return {probes_for(description)};
  }

  void prepare(const Request& request, session::Options& options) override {
    request.refuse_arguments(0b11, "a sample has only the kernel's program counter and the user's");
    request.refuse_copies("a sample has no memory captured");
    for (const d::ProbeName& probe : probes_for(request.description))
      options.captures.stacks.sample_intervals.insert(interval_of(probe));
    options.captures.stacks.at_samples |= request.wants_stack();
  }

  void start() override {
    for (const d::ProbeName& probe : distinct_probes(requests_, probes_for))
      timers_.emplace_back(interval_of(probe), enablings_of(probe));
  }

  void record(const recording::Record& record, d::Firing& firing) override {
    if (record.kind != wire::Kind::mark || record.id != wire::id(wire::Mark::sample)) return;
    const uint64_t arguments[] = {record.word(1), record.word(2)};
    firing.arguments = arguments;
    for (const auto& [interval, enablings] : timers_) {
      if (interval == record.word(0)) fire(enablings, firing);
    }
  }

  std::vector<std::pair<uint64_t, d::Enablings>> timers_;
};

}  // namespace

std::unique_ptr<Provider> profile_provider() { return std::make_unique<Profile>(); }

}  // namespace stratrace::providers
