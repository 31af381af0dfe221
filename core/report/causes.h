// Which script functions caused the system calls, the failures and the waits.
#pragma once

#include <map>
#include <tuple>

#include "report/stack.h"
#include "report/table.h"

namespace stratrace::report {

// A script function, with the callers that all of its occurrences had in common.
class Cause {
 public:
  void add(const ScriptChain& chain, uint64_t duration);
  // "load < main".
  [[nodiscard]] std::string callers() const;

  uint64_t count = 0;
  uint64_t time = 0;

 private:
  ScriptChain chain_{};
};

class Causes {
 public:
  void system_call(Stack beneath, const stitch::Event& end, uint64_t duration);
  void wait(Stack stack, const stitch::Event& wait);
  void add_tables(Report& report) const;

 private:
  struct Key {
    const stitch::Function* from;
    const stitch::Function* call;
    uint32_t detail;  // An errno, or a wire::Mark.
    bool operator<(const Key& other) const {
      return std::tie(from, call, detail) < std::tie(other.from, other.call, other.detail);
    }
  };

  std::map<Key, Cause> calls_;
  std::map<Key, Cause> failures_;
  std::map<Key, Cause> waits_;
};

}  // namespace stratrace::report
