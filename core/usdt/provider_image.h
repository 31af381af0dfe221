// The shared object that carries a provider declared at run time.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace stratrace::usdt {

struct ProbeDeclaration {
  std::string name;
  std::string types;  // 'i' for each integer argument, and 's' for each string.

  bool operator<(const ProbeDeclaration& other) const {
    return std::tie(name, types) < std::tie(other.name, other.types);
  }
};

// As linked.
struct ProbeAddresses {
  uint64_t site;  // A function that takes the address of the arguments.
  uint64_t semaphore;
};

// Names are as the notes spell them.
std::vector<ProbeAddresses> write_provider_image(int descriptor, const std::string& provider,
                                                 const std::vector<ProbeDeclaration>& probes);

}  // namespace stratrace::usdt
