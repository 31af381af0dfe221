// A script's copies at system calls: turning them into capture rules, and captures into snapshots.
#pragma once

#include <map>

#include "providers/provider.h"

namespace stratrace::providers {

class SyscallCopies {
 public:
  // Throws CompileError if the rules cannot express a copy.
  void add(const syscalls::Syscall& call, bool at_return, const d::Demands& demands,
           session::Options& options);
  // Call it for every entry and end of a system call. The result is good until the next call.
  std::span<const d::Snapshot> snapshots(const stitch::Event& event);

 private:
  struct Entry {
    std::vector<uint64_t> arguments;
    std::string captures;
  };

  void take(std::string_view captures, const std::vector<capture_rule>& rules,
            std::span<const uint64_t> arguments);

  std::map<uint32_t, std::vector<capture_rule>> rules_;
  std::map<std::pair<uint32_t, uint32_t>, Entry> entries_;  // Of the calls under way, by thread and depth.
  Entry ended_;
  std::vector<d::Snapshot> snapshots_;
};

}  // namespace stratrace::providers
