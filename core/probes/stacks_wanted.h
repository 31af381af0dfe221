// Where a D script needs the stack to be copied, and how often threads are to be sampled.
#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace stratrace::probes {

struct StacksWanted {
  bool any = false;  // It unwinds stacks or names addresses.
  // At the entries of these.
  std::set<std::string> native_globs;
  std::set<std::string> script_globs;
  std::set<uint32_t> syscalls;
  bool at_usdt = false;
  bool at_marks = false;  // Waits and signals.
  bool at_samples = false;
  std::set<uint64_t> sample_intervals;  // Nanoseconds of a thread's CPU time.
};

}  // namespace stratrace::probes
