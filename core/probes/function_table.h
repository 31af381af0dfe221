// The native functions that have probes, by the id that their records carry.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "wire/control.h"

namespace stratrace::probes {

// Safe to use from several threads.
class FunctionTable {
 public:
  // The traits and the bytes of a native_name record.
  using Definition = std::pair<uint64_t, std::string>;

  // The same definition always gets the same id. 0 if the ids have run out.
  uint32_t intern(Definition definition) {
    const std::scoped_lock lock(mutex_);
    if (definitions_.size() + 1 == wire::kMaxNativeFunctions) return 0;
    const auto [entry, added] =
        ids_.try_emplace(static_cast<char>(definition.first) + definition.second, definitions_.size() + 1);
    if (added) definitions_.push_back(std::move(definition));
    return entry->second;
  }

  std::optional<Definition> find(uint32_t id) const {
    const std::scoped_lock lock(mutex_);
    if (id == 0 || id > definitions_.size()) return std::nullopt;
    return definitions_[id - 1];
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, uint32_t> ids_;
  std::vector<Definition> definitions_;
};

}  // namespace stratrace::probes
