// BEGIN, END and ERROR.
#include "providers/dispatcher.h"

namespace stratrace::providers {
namespace {

d::ProbeName dtrace_probe(const char* name) { return {"dtrace", "", "", name}; }

std::vector<d::ProbeName> dtrace_probes(const d::Description& description) {
  return matching(description, {dtrace_probe("BEGIN"), dtrace_probe("END"), dtrace_probe("ERROR")});
}

class Dtrace : public Provider {
  [[nodiscard]] bool claims(const d::Description& description) const override {
    return !dtrace_probes(description).empty();
  }
  [[nodiscard]] bool follows_threads() const override { return false; }
  Match match(const d::Description& description, Subject& /*subject*/) override {
    return {dtrace_probes(description)};
  }
  void prepare(const Request& request, session::Options& /*options*/) override {
    request.refuse_copies("it fires in the tracer");
  }

  void start() override {
    machine_->set_error_clauses(enablings_of(dtrace_probe("ERROR")));
    fire(enablings_of(dtrace_probe("BEGIN")), dispatcher_->own_firing(0));
  }
  void finish() override {
    fire(enablings_of(dtrace_probe("END")), dispatcher_->own_firing(dispatcher_->time()));
  }
};

}  // namespace

std::unique_ptr<Provider> dtrace_provider() { return std::make_unique<Dtrace>(); }

}  // namespace stratrace::providers
