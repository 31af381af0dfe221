// BEGIN, END and ERROR.
#include "providers/dispatcher.h"

namespace stratrace::providers {
namespace {

d::ProbeName named(const char* name) { return {"dtrace", "", "", name}; }

std::vector<d::ProbeName> probes_for(const d::Description& description) {
  return matching(description, {named("BEGIN"), named("END"), named("ERROR")});
}

class Dtrace : public Provider {
  [[nodiscard]] bool claims(const d::Description& description) const override {
    return !probes_for(description).empty();
  }
  [[nodiscard]] bool follows_threads() const override { return false; }
  Match match(const d::Description& description, Subject& /*subject*/) override {
    return {probes_for(description)};
  }
  void prepare(const Request& request, session::Options& /*options*/) override {
    request.refuse_copies("it fires in the tracer");
  }

  void start() override {
    machine_->set_error_clauses(enablings_of(named("ERROR")));
    fire(enablings_of(named("BEGIN")), dispatcher_->own_firing(0));
  }
  void finish() override { fire(enablings_of(named("END")), dispatcher_->own_firing(dispatcher_->time())); }
};

}  // namespace

std::unique_ptr<Provider> dtrace_provider() { return std::make_unique<Dtrace>(); }

}  // namespace stratrace::providers
