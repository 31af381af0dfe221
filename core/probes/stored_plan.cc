// A stored plan is a series of arrays, each after its size in bytes: the module's identity, the parts of the
// patches, and then each function's traits and text. Only the build that stored it ever reads it.
#include "probes/stored_plan.h"

#include <cstring>

namespace stratrace::probes {
namespace {

void for_each_array(auto& patches, auto visit) {
  visit(patches.unplaced.patches);
  visit(patches.unplaced.trampolines);
  visit(patches.unplaced.landmarks);
  visit(patches.displacements_to_module);
  visit(patches.addresses_in_module);
  visit(patches.addresses_in_trampolines);
}

// A build id outlives an edit of the file.
std::string identity_of(const elf::ElfFile& module) {
  std::string identity = module.identity();
  for (const elf::Segment& segment : module.segments()) {
    if (segment.executable) identity += bytes_of(std::hash<std::string_view>()(bytes_in(segment.bytes)));
  }
  return identity;
}

}  // namespace

std::string store_plan(const Plan& plan, const elf::ElfFile& module, const FunctionTable& functions) {
  std::string stored;
  if (!plan.patches || !plan.leftovers.empty() || !plan.semaphores.empty()) return stored;
  const auto put = [&](const auto& array) {
    const std::string_view bytes = bytes_in(std::span(array));
    stored.append(bytes_of(bytes.size())).append(bytes);
  };
  put(identity_of(module));
  for_each_array(*plan.patches, put);
  for (uint32_t id = 1; const auto function = functions.find(id); ++id) {
    const std::string traits_and_text = static_cast<char>(function->first) + function->second;
    put(traits_and_text);
  }
  return stored;
}

std::optional<Plan> restore_plan(std::string_view stored, const elf::ElfFile& module,
                                 FunctionTable& functions) {
  const auto take = [&] {
    size_t size = 0;
    std::memcpy(&size, stored.data(), sizeof size);
    const std::string_view bytes = stored.substr(sizeof size, size);
    stored.remove_prefix(sizeof size + size);
    return bytes;
  };
  if (stored.empty() || take() != identity_of(module)) return std::nullopt;
  auto patches = std::make_shared<patcher::Relocatable>();
  for_each_array(*patches, [&](auto& array) {
    const std::string_view bytes = take();
    array.resize(bytes.size() / sizeof array[0]);
    bytes.copy(reinterpret_cast<char*>(array.data()), bytes.size());
  });
  for (uint32_t id = 1; !stored.empty(); ++id) {
    const std::string_view function = take();
    if (functions.intern({function[0], std::string(function.substr(1))}) != id) return std::nullopt;
  }
  return Plan{std::move(patches)};
}

}  // namespace stratrace::probes
