#include "report/causes.h"

#include "syscalls/constants.h"
#include "views/values.h"

namespace stratrace::report {
namespace {

constexpr size_t kUsualRows = 3;

}  // namespace

void Cause::add(const ScriptChain& chain, uint64_t duration) {
  if (count++ == 0) chain_ = chain;
  time += duration;
  std::fill(std::mismatch(chain_.begin(), chain_.end(), chain.begin()).first, chain_.end(), nullptr);
}

std::string Cause::callers() const {
  std::string text;
  for (size_t i = 1; i < chain_.size() && chain_[i] != nullptr; ++i)
    text += (i == 1 ? "" : " < ") + chain_[i]->name;
  return text;
}

void Causes::system_call(Stack beneath, const stitch::Event& end, uint64_t duration) {
  const ScriptChain chain = script_chain(beneath);
  calls_[{chain[0], end.function, 0}].add(chain, duration);
  if (const uint32_t error = syscalls::error_of(static_cast<int64_t>(end.value.value_or(0))))
    failures_[{chain[0], end.function, error}].add(chain, duration);
}

void Causes::wait(Stack stack, const stitch::Event& wait) {
  const ScriptChain chain = script_chain(stack);
  const auto call = std::find_if(stack.rbegin(), stack.rend(), [](const Frame& frame) {
    return frame.function->layer != wire::Layer::kernel;
  });
  const bool in_call = wait.mark == wire::Mark::asleep && call != stack.rend() &&
                       call->function->layer == wire::Layer::syscall;
  waits_[{chain[0], in_call ? call->function : nullptr, wire::id(wait.mark)}].add(chain, wait.duration);
}

void Causes::add_tables(Report& report) const {
  const auto add = [&](std::string key, std::string title, const std::map<Key, Cause>& causes,
                       std::string counted, std::string subject, auto describe) -> Table& {
    Table& table = report.tables.emplace_back(Table{std::move(key),
                                                    std::move(title),
                                                    kUsualRows,
                                                    {{std::move(counted), Unit::count},
                                                     {"time", Unit::time},
                                                     {std::move(subject), Unit::name},
                                                     {"from", Unit::name},
                                                     {"called_by", Unit::text}}});
    for (const auto& [what, cause] : causes)
      table.rows.push_back({cause.count, cause.time, describe(what), name_text(what.from), cause.callers()});
    table.rank_by("time");
    return table;
  };
  add("system_calls", "System calls", calls_, "calls", "call", [](const Key& key) { return key.call->name; });
  // A failure that took long is among the system calls already; here it is their number that tells.
  add("failures", "Failed system calls", failures_, "calls", "call", [](const Key& key) {
    return key.call->name + " " + syscalls::errno_name(static_cast<int>(key.detail));
  }).rank_by("calls");
  add("waits", "Waits", waits_, "waits", "state", [](const Key& key) {
    stitch::Event wait{};
    wait.mark = static_cast<wire::Mark>(key.detail);
    return views::details_of(wait).text + (key.call != nullptr ? " in " + key.call->name : "");
  });
}

}  // namespace stratrace::report
