#include "patcher/relocatable.h"

#include <cstring>

#include "patcher/layout.h"

namespace stratrace::patcher {
namespace {

template <typename T>
void add_at(void* place, T amount) {
  T value = 0;
  std::memcpy(&value, place, sizeof value);
  value += amount;
  std::memcpy(place, &value, sizeof value);
}

}  // namespace

Assembly Relocatable::place(const Placement& placement) const {
  Assembly placed{unplaced.patches, unplaced.trampolines, {}};
  char* code = placed.trampolines.data();
  const auto distance = static_cast<uint32_t>(placement.load_bias - placement.trampolines);
  std::memcpy(code, &placement.gates, sizeof placement.gates);
  for (const uint32_t at : displacements_to_module) add_at(code + at, distance);
  for (const uint32_t at : addresses_in_module) add_at(code + at, placement.load_bias);
  for (const uint32_t at : addresses_in_trampolines) add_at(code + at, placement.trampolines);
  for (const uint32_t at : wrapper_numbers) {
    uint64_t number = 0;
    std::memcpy(&number, code + at, sizeof number);
    add_at(code + at, placement.wrappers.at(number) - number);
  }
  for (wire::Patch& patch : placed.patches) {
    patch.address += placement.load_bias;
    if (patch.size == kJumpSize) add_at(patch.replacement + 1, -distance);
  }
  if (placement.with_landmarks) {
    for (const auto& [address, original, pushed] : unplaced.landmarks)
      placed.landmarks.push_back({placement.trampolines + address, placement.load_bias + original, pushed});
  }
  return placed;
}

uint64_t Relocatable::fingerprint(const Placement& placement) const {
  std::string all(bytes_in(std::span<const uint64_t>(placement.wrappers)));
  all.append(bytes_of(hash)).append(bytes_of(placement.load_bias)).append(bytes_of(placement.gates));
  return std::hash<std::string>()(all);
}

}  // namespace stratrace::patcher
