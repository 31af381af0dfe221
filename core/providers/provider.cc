#include "providers/provider.h"

#include <bit>

#include "providers/dispatcher.h"

namespace stratrace::providers {

std::vector<std::unique_ptr<Provider>> all_providers() {
  std::vector<std::unique_ptr<Provider>> all;
  for (const auto make : {
           dtrace_provider,
           tick_provider,
           profile_provider,
           plockstat_provider,
           syscall_provider,
           proc_provider,
           sched_provider,
           interpreter_provider,
           pid_provider,
           fbt_provider,
           usdt_provider,
       }) {
    all.push_back(make());
  }
  return all;
}

void Request::refuse_copies(std::string_view why) const {
  if (!demands.copies.empty())
    fail(demands.copied_at, "D_COPY_UNPLANNED", "this copy cannot be arranged for {}: {}", description.text,
         why);
}

void Request::refuse_arguments(uint32_t provided, std::string_view why) const {
  if (const uint32_t missing = demands.arguments & ~provided) {
    fail(demands.argument_read_at, "D_ARG_UNCAPTURED", "arg{} of {} is not captured: {}",
         std::countr_zero(missing), description.text, why);
  }
}

d::Enablings Provider::enablings_of(const d::ProbeName& probe, bool of_process) {
  return enablings_named(
      [&](const d::Description& description) {
        return description.matches(probe) ? std::optional(probe) : std::nullopt;
      },
      of_process);
}

d::Enablings Provider::enablings_named(const Naming& name, bool of_process) {
  d::Enablings enablings;
  for (const Request& request : requests_) {
    const d::Description& description = request.description;
    const std::optional<d::ProbeName> probe = name(description);
    if (!probe) continue;
    const uint32_t only_pid = description.of_target ? machine_->world().target : description.pid;
    enablings.push_back(dispatcher_->enable(*probe, of_process, request.clause_index, only_pid));
  }
  return enablings;
}

bool names_provider(const d::Description& description, std::string_view name) {
  const std::string& glob = description.provider;
  if (glob.empty()) return false;
  return d::field_matches(glob, name) ||
         (!description.names_process() && d::field_matches(glob, std::string(name) + "1"));
}

std::vector<d::ProbeName> matching(const d::Description& description, std::vector<d::ProbeName> all) {
  std::erase_if(all, [&](const d::ProbeName& probe) {
    return description.names_process() || !description.matches(probe);
  });
  return all;
}

}  // namespace stratrace::providers
