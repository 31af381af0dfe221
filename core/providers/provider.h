// What a provider of D probes implements. Adding one is adding a file, and a line in all_providers().
#pragma once

#include <functional>

#include "d/capture_plan.h"
#include "d/machine.h"
#include "d/subroutine.h"
#include "providers/subject.h"
#include "session/options.h"
#include "stitch/event.h"

namespace stratrace::providers {

class Dispatcher;

struct Match {
  std::vector<d::ProbeName> probes;  // Those that are known before tracing starts.
  bool may_grow = false;             // More may come, as modules are loaded.
  bool of_process = false;           // Their provider's name ends in a pid.
  size_t unnamed = 0;  // How many are left out of `probes`, as they may be unless they are being listed.
};

// The clauses that are enabled on a function's two probes.
struct EntryAndExit {
  d::Enablings entry;
  d::Enablings exit;
};

// One description of one clause.
struct Request {
  const d::Program& program;
  const d::Clause& clause;
  uint32_t clause_index;
  const d::Description& description;
  d::Demands demands;

  [[nodiscard]] bool wants_stack() const { return (demands.needs & d::kUserStack) != 0; }
  // Each throws CompileError if the clause does that.
  void refuse_copies(std::string_view why) const;
  // `provided` has a bit for each argument that may be read.
  void refuse_arguments(uint32_t provided, std::string_view why) const;
};

class Provider : public d::ArgumentTypes {
 public:
  // While compiling.

  // Whether the description could be of this provider's probes. It must be quick.
  [[nodiscard]] virtual bool claims(const d::Description& description) const = 0;
  virtual Match match(const d::Description& description, Subject& subject) = 0;
  [[nodiscard]] d::ArgumentType argument_type(const d::Description& /*description*/,
                                              size_t /*index*/) const override {
    return d::ArgumentType::int64;
  }
  // False if its probes fire in the tracer, with no need of a target.
  [[nodiscard]] virtual bool follows_threads() const { return true; }
  // Asks the session for what a clause needs, or throws CompileError.
  virtual void prepare(const Request& request, session::Options& options) = 0;

  // While tracing. Only a provider that has been prepared hears of anything.

  virtual void start() {}
  // `firing` has the event's time, thread and place; the rest is the provider's to fill in.
  virtual void event(const stitch::Event& /*event*/, d::Firing& /*firing*/) {}
  // See EventSink::record().
  virtual void record(const recording::Record& /*record*/, d::Firing& /*firing*/) {}
  // Fires one probe that is due by `time`, if there is one. Returns when the next is due.
  virtual uint64_t advance(uint64_t /*time*/) { return UINT64_MAX; }
  virtual void finish() {}

 protected:
  // The clauses that are enabled on a probe, in the program's order. It is slow, so keep the result.
  d::Enablings enablings_of(const d::ProbeName& probe, bool of_process = false);
  // Likewise where the probe's name depends on how it was described. `name` gives nothing for no match.
  using Naming = std::function<std::optional<d::ProbeName>(const d::Description& description)>;
  d::Enablings enablings_named(const Naming& name, bool of_process);

  void fire(const d::Enablings& enablings, const d::Firing& firing) {
    if (!enablings.empty()) machine_->fire(enablings, firing);
  }

  friend class Dispatcher;
  friend class Script;
  std::vector<Request> requests_;
  Dispatcher* dispatcher_ = nullptr;
  d::Machine* machine_ = nullptr;
};

// Whether a description's provider is `name` followed by a pid, as "perl$target", "perl42" and "perl*" are.
bool names_provider(const d::Description& description, std::string_view name);

// The probes of `all` that a description matches.
std::vector<d::ProbeName> matching(const d::Description& description, std::vector<d::ProbeName> all);

std::vector<std::unique_ptr<Provider>> all_providers();

std::unique_ptr<Provider> dtrace_provider();
std::unique_ptr<Provider> fbt_provider();
std::unique_ptr<Provider> interpreter_provider();
std::unique_ptr<Provider> pid_provider();
std::unique_ptr<Provider> plockstat_provider();
std::unique_ptr<Provider> proc_provider();
std::unique_ptr<Provider> profile_provider();
std::unique_ptr<Provider> sched_provider();
std::unique_ptr<Provider> syscall_provider();
std::unique_ptr<Provider> tick_provider();
std::unique_ptr<Provider> usdt_provider();

}  // namespace stratrace::providers
