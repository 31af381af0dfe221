// A running process, as /proc shows it. It may be hostile, so nothing read from it is trusted.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/file.h"

namespace stratrace::attach {

// Why the agent cannot be put into a process. The message goes after "because".
struct Refusal : Error {
  enum class Cause : uint8_t { unsuitable, forbidden, other_tracer, gone };
  Refusal(Cause why, const std::string& message) : Error(message), cause(why) {}
  Cause cause;
};

struct Region {
  uint64_t start;
  uint64_t end;
  uint64_t offset;
  uint64_t inode;
  std::string permissions;
  std::string path;  // Without " (deleted)".

  [[nodiscard]] bool holds(uint64_t address) const { return address >= start && address < end; }
};

// Null if the address is not mapped.
const Region* region_at(const std::vector<Region>& regions, uint64_t address);

// A file under /proc/ID/, where the id is a process's or a thread's. Empty if it cannot be read.
std::string proc_text(pid_t id, std::string_view name);
// One value from the text of a `status` file.
std::string_view status_field(std::string_view status, std::string_view name);

std::vector<pid_t> threads_of(pid_t pid);
std::vector<pid_t> children_of(pid_t pid);
std::vector<Region> regions_of(pid_t pid);
bool shares_namespace(pid_t pid, std::string_view kind);

class Process {
 public:
  // Throws a Refusal that says what is missing, unless the caller may ptrace it.
  explicit Process(pid_t pid);

  [[nodiscard]] pid_t pid() const { return pid_; }

  // An exec ends the memory that this reads and writes, as an exit does.
  [[nodiscard]] bool has_same_image() const;

  // These two can reach read-only memory.
  bool read(uint64_t address, std::span<char> bytes) const;
  [[nodiscard]] bool write(uint64_t address, std::string_view bytes) const;

  template <typename T>
  [[nodiscard]] std::optional<T> read(uint64_t address) const {
    T value;
    return read(address, {reinterpret_cast<char*>(&value), sizeof value}) ? std::optional(value)
                                                                          : std::nullopt;
  }
  [[nodiscard]] std::string read_text(uint64_t address) const;

  // What has become of the last session that an agent in it had.
  struct Session {
    bool open = false;  // The agent has yet to notice the end of it.
    pid_t tracer = 0;   // 0 once that has gone.
  };
  [[nodiscard]] Session session() const;

 private:
  pid_t pid_;
  File memory_;
};

}  // namespace stratrace::attach
