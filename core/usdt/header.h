// What `stratrace -h` and `-G` write for the providers that a D file defines.
#pragma once

#include <string>
#include <vector>

namespace stratrace::usdt {

struct DefinedProbe {
  std::string provider;
  std::string name;
  std::vector<std::string> parameters;  // Their types, as C spells them.
};

// The macros PROVIDER_PROBE() and PROVIDER_PROBE_ENABLED(). Throws std::invalid_argument if a probe has too
// many parameters, or if two would share a macro.
std::string header_for(const std::vector<DefinedProbe>& probes);

// An object file that defines the probes' semaphores. The header's macros can do without it, but makefiles
// that were written for DTrace link one in.
void write_object(int descriptor, const std::vector<DefinedProbe>& probes);

}  // namespace stratrace::usdt
