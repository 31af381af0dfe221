// The part of planning a module that concerns its USDT probes.
#include <algorithm>

#include "probes/module_planner.h"

namespace stratrace::probes {
namespace {

uint64_t place_for_jump(const UsdtProbe& probe) { return probe.address + probe.site.lead; }

}  // namespace

void ModulePlanner::add_usdt_probes(patcher::CodeMap& map, patcher::Actions& actions) const {
  const auto jumps = [](const patcher::Instruction& in) { return in.flow == patcher::Flow::indirect_jump; };
  for (const UsdtProbe& probe : usdt_) {
    // A site with no room of its own is often followed by a label, and where an interpreter's threaded code
    // jumps cannot always be known.
    if (probe.site.lead == 0 && std::ranges::any_of(map.function_at(probe.address), jumps)) continue;
    actions[place_for_jump(probe)].push_back({patcher::Action::Type::usdt, 0, &probe.site});
  }
}

void ModulePlanner::finish_usdt_probes(const patcher::Actions& patched, const patcher::Actions& refused,
                                       Plan& plan) const {
  for (const UsdtProbe& probe : usdt_) {
    const auto actions = patched.find(place_for_jump(probe));
    if (actions != patched.end() && !refused.contains(actions->first) &&
        std::ranges::contains(actions->second, &probe.site, &patcher::Action::site)) {
      if (probe.semaphore != 0) plan.semaphores.insert(probe.semaphore);
      continue;
    }
    plan.leftovers.push_back({probe.name, file_->file_offset(probe.address),
                              wire::header(wire::Kind::native_point, probe.site.function),
                              std::make_shared<usdt_site>(probe.site),
                              probe.semaphore != 0 ? file_->file_offset(probe.semaphore) : 0});
  }
}

}  // namespace stratrace::probes
