// Waits for locks. A lock that is contended reaches the kernel, so these are found among the system calls and
// need no probe on the locking functions, whose uncontended calls would far outnumber them.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "report/causes.h"

namespace stratrace::report {

class Locks {
 public:
  void set_interpreter_lock(uint32_t pid, const stitch::InterpreterLock& lock) { interpreters_[pid] = lock; }
  void fork(uint32_t parent, uint32_t child);
  void exec(uint32_t pid) { interpreters_.erase(pid); }

  void enter(Stack beneath, const SystemCall& call, const stitch::Event& entry);
  void leave(Stack beneath, const SystemCall& call, const stitch::Event& end, uint64_t duration);
  void add_table(Report& report) const;

 private:
  struct Waits {
    Cause cause;
    uint64_t longest = 0;
    std::set<uint32_t> threads;
    std::map<const stitch::Function*, uint64_t> releasers;  // With how often each ended a wait.
  };
  struct Release {
    const stitch::Function* by;
    uint64_t time;
  };

  // Empty if the call is not a wait for a lock.
  [[nodiscard]] std::string_view kind_of(Stack beneath, const SystemCall& call,
                                         const stitch::Event& end) const;

  std::unordered_map<uint32_t, stitch::InterpreterLock> interpreters_;
  std::map<std::pair<uint32_t, uint64_t>, Release> releases_;  // By pid and futex.
  std::map<std::pair<std::string_view, const stitch::Function*>, Waits> waits_;
};

}  // namespace stratrace::report
