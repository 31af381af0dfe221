// The names of tick-N and profile-N, which are made up as they are asked for.
#pragma once

#include <algorithm>

#include "providers/provider.h"

namespace stratrace::providers {

// In nanoseconds; 0 if the name gives none.
inline uint64_t interval_of(const d::ProbeName& probe) {
  return d::parse_interval(std::string_view(probe.name).substr(probe.name.find('-') + 1)).value_or(0);
}

// A glob matches the probes of `usual_rates`.
inline std::vector<d::ProbeName> timer_probes(const d::Description& description, std::string_view prefix,
                                              std::initializer_list<int> usual_rates) {
  constexpr uint64_t kShortestInterval = 200'000;
  if (description.name.starts_with(prefix) && interval_of(description) >= kShortestInterval)
    return matching(description, {{"profile", "", "", description.name}});
  std::vector<d::ProbeName> usual;
  for (const int rate : usual_rates) usual.push_back({"profile", "", "", fmt::format("{}{}", prefix, rate)});
  return matching(description, usual);
}

// Each probe that `probes_for` finds for any of the requests, once, in the order asked for.
template <typename Find>
std::vector<d::ProbeName> distinct_probes(const std::vector<Request>& requests, Find probes_for) {
  std::vector<d::ProbeName> distinct;
  for (const Request& request : requests) {
    for (const d::ProbeName& probe : probes_for(request.description)) {
      if (!std::ranges::contains(distinct, probe)) distinct.push_back(probe);
    }
  }
  return distinct;
}

}  // namespace stratrace::providers
