// One firing of a probe, as a provider hands it to the machine.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "d/description.h"

namespace stratrace::stitch {
struct Event;
}

namespace stratrace::d {

struct Probe : ProbeName {
  uint32_t id;
  bool of_process;  // Its provider's name ends in a pid.
};

// A clause that is enabled on a probe.
struct Enabling {
  const Probe* probe;
  uint32_t clause;
  uint32_t id;
  uint32_t only_pid;  // 0 for any.
};
using Enablings = std::vector<Enabling>;

struct Process {
  uint32_t pid = 0;
  uint32_t parent = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::string name;
  std::string arguments;
};
using Processes = std::unordered_map<uint32_t, std::shared_ptr<Process>>;

struct Thread {
  std::shared_ptr<Process> process;
  uint32_t tid = 0;
  uint64_t lane = 0;  // Of its last event.
  int cpu = -1;       // If it was not recorded.
  int error_number = 0;
  uint64_t cpu_time = 0;
  // When `cpu_time` was read, if the thread has been on the CPU ever since.
  std::optional<uint64_t> running_since;
  uint64_t last_cpu_time = 0;
};

// Some of the target's memory, as it was when the probe fired.
struct Snapshot {
  enum class Next : uint8_t { not_captured, nul, unreadable };

  uint64_t address;
  std::string_view bytes;
  Next next;  // What follows the bytes.
};

struct Firing {
  uint64_t time = 0;  // Since the start.
  Thread* thread = nullptr;
  uint64_t lane = 0;
  uint32_t depth = 0;     // How many frames are open beneath it.
  bool is_frame = false;  // It is the entry or the end of a frame.
  std::span<const uint64_t> arguments;
  bool rest_are_zero = true;  // Otherwise arguments past those were not captured.
  std::span<const Snapshot> snapshots;
  const stitch::Event* event = nullptr;
};

// Abandons a clause. The numbers are DTrace's.
struct Fault {
  enum Kind : uint8_t { not_captured = 0, bad_address = 1, illegal = 3, divide_by_zero = 4, no_scratch = 5 };

  Kind kind;
  uint64_t value = 0;
};

}  // namespace stratrace::d
