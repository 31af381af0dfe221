// sched:::off-cpu and on-cpu, for the threads of the traced tree.
#include "providers/dispatcher.h"
#include "recording/block.h"

namespace stratrace::providers {
namespace {

using wire::Mark;

d::ProbeName sched_probe(const char* name) { return {"sched", "", "", name}; }

std::vector<d::ProbeName> sched_probes(const d::Description& description) {
  return matching(description, {sched_probe("off-cpu"), sched_probe("on-cpu"), sched_probe("preempt"),
                                sched_probe("sleep")});
}

class Sched : public Provider {
  [[nodiscard]] bool claims(const d::Description& description) const override {
    return !sched_probes(description).empty();
  }
  Match match(const d::Description& description, Subject& /*subject*/) override {
    return {sched_probes(description)};
  }

  void prepare(const Request& request, session::Options& options) override {
    request.refuse_arguments(0, "the thread that runs next is outside the traced tree");
    request.refuse_copies("it has no memory captured");
    options.kernel_layer = true;
    options.captures.stacks.at_marks |= request.wants_stack();
  }

  void start() override {
    off_ = enablings_of(sched_probe("off-cpu"));
    on_ = enablings_of(sched_probe("on-cpu"));
    preempt_ = enablings_of(sched_probe("preempt"));
    sleep_ = enablings_of(sched_probe("sleep"));
  }

  void record(const recording::Record& record, d::Firing& firing) override {
    if (record.kind != wire::Kind::mark) return;
    if (record.id == wire::id(Mark::awake)) fire(on_, firing);
    if (record.id == wire::id(Mark::asleep)) fire(sleep_, firing);
    if (record.id == wire::id(Mark::preempted)) fire(preempt_, firing);
    if (record.id >= wire::id(Mark::asleep) && record.id < wire::id(Mark::awake)) fire(off_, firing);
  }

  d::Enablings off_;
  d::Enablings on_;
  d::Enablings preempt_;
  d::Enablings sleep_;
};

}  // namespace

std::unique_ptr<Provider> sched_provider() { return std::make_unique<Sched>(); }

}  // namespace stratrace::providers
