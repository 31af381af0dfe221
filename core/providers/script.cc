#include "providers/script.h"

#include <algorithm>
#include <csignal>

#include "d/subroutine.h"

namespace stratrace::providers {

Script::Script(const std::vector<d::Source>& sources, std::vector<std::string> arguments,
               const d::Options& options, Subject& subject)
    : subject_(subject),
      compilation_(sources, std::move(arguments), options, *this),
      counts_(sources.size()) {
  for (const d::Clause& clause : program().clauses) {
    for (const d::Description& description : clause.descriptions) {
      const auto pid = static_cast<int>(description.pid);
      if (pid == 0 || subject.is_recording || std::ranges::contains(subject.pids, pid)) continue;
      if (!subject.command.empty()) {
        fail(description.where, "D_PROC_GRAB",
             "{} names a running process, which cannot be traced along with a command", description.text);
      }
      if (kill(pid, 0) != 0 && errno == ESRCH)
        fail(description.where, "D_PROC_GRAB", "failed to grab process {}: there is no such process", pid);
      subject.pids.push_back(pid);
    }
  }
  uint32_t index = 0;
  for (const d::Clause& clause : program().clauses) {
    for (const d::Description& description : clause.descriptions) match(clause, index, description);
    ++index;
  }
}

d::ArgumentType Script::argument_type(const d::Description& description, size_t index) const {
  for (const auto& provider : providers_) {
    if (provider->claims(description)) return provider->argument_type(description, index);
  }
  return d::ArgumentType::int64;
}

void Script::match(const d::Clause& clause, uint32_t index, const d::Description& description) {
  bool found = false;
  for (const auto& provider : providers_) {
    if (!provider->claims(description)) continue;
    const Match match = provider->match(description, subject_);
    if (match.probes.empty() && !match.may_grow) continue;
    found = true;
    for (const d::ProbeName& probe : match.probes)
      probes_.push_back({probe, match.of_process, &description, index});
    counts_[clause.source] += match.probes.size() + match.unnamed;
    provider->requests_.push_back({program(), clause, index, description});
    if (provider->follows_threads() && (wants_target_ == nullptr || description.of_target))
      wants_target_ = &description;
  }
  if (!found && !program().options.allow_no_probes)
    fail(description.where, "D_PDESC_ZERO", "probe description {} does not match any probes",
         description.text);
}

void Script::require_target(bool only_to_list) const {
  if (subject_.exists()) return;
  constexpr char kCure[] =
      "give -c COMMAND, -p PID or -r RECORDING; Stratrace never traces the whole machine";
  if (wants_target_ != nullptr && (!only_to_list || wants_target_->of_target))
    fail(wants_target_->where, "D_NO_TARGET", "{} needs a target: {}", wants_target_->text, kCure);
  for (const d::Clause& clause : program().clauses) {
    for_each_expression(clause, [&](const d::Expression& expression) {
      if (expression.subroutine != nullptr && (expression.subroutine->needs & d::kTarget) != 0)
        fail(expression.where, "D_NO_TARGET", "macro variable $target is not defined: {}", kCure);
    });
  }
}

void Script::prepare(session::Options& options) {
  wire::ContextWanted& context = options.captures.context;
  for (Provider* provider : providers()) {
    for (Request& request : provider->requests_) {
      request.demands = d::plan_captures(program(), request.clause, request.description, *provider);
      provider->prepare(request, options);
      const uint32_t needs = request.demands.needs;
      needs_ |= needs;
      if ((needs & d::kSymbols) != 0 && subject_.is_recording) {
        fail(request.description.where, "D_NOT_RECORDED",
             "ufunc, usym, umod and ucaller need a live program, whose files are at hand");
      }
      options.captures.stacks.any |= (needs & (d::kUserStack | d::kSymbols)) != 0;
      if (!provider->follows_threads()) continue;
      options.script_layer |= (needs & d::kScriptFrames) != 0 && !subject_.is_recording;
      context.cpu |= (needs & d::kCpu) != 0;
      context.cpu_time |= (needs & d::kCpuTime) != 0;
      context.identity |= (needs & d::kIdentity) != 0;
      options.syscall_layer |= (needs & d::kErrno) != 0;
      for_each_statement(request.clause.statements, [&](const d::Statement& statement) {
        const bool has_cpu_column = statement.kind >= d::Statement::Kind::trace && !program().options.quiet;
        context.cpu |= has_cpu_column && !subject_.is_recording;
      });
    }
  }
  prepare_start(options);
}

// The dispatcher learns from these functions that the time has come. A program need not have a symbol for
// main.
void Script::prepare_start(session::Options& options) {
  const d::EvalTime time = program().options.eval_time;
  if (time < d::EvalTime::postinit || !subject_.pids.empty()) return;
  options.native_layer = true;
  for (const char* glob : {"libc:__libc_start_main", "libc:_setjmp"}) options.native_globs.emplace_back(glob);
}

std::vector<Provider*> Script::providers() const {
  std::vector<Provider*> used;
  for (const auto& provider : providers_) {
    if (!provider->requests_.empty()) used.push_back(provider.get());
  }
  return used;
}

}  // namespace stratrace::providers
