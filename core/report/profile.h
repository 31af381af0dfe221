// Where the time went: by layer and by function, with the sections that are built on system calls.
//
// Time is by each lane's own clock, so a fiber that is switched out gathers none. It belongs to the innermost
// frame, as its self time. A function's total counts only its outermost frame on a lane.
#pragma once

#include <unordered_set>

#include "report/causes.h"
#include "report/files.h"
#include "report/histogram.h"
#include "report/locks.h"
#include "views/lane_stacks.h"

namespace stratrace::report {

class Profile final : public stitch::EventSink {
 public:
  struct Wanted {
    bool top_level;  // Behind --under, the time between the calls that pass belongs to nothing.
    bool overview;
    bool files;
  };

  explicit Profile(Wanted wanted) : wanted_(wanted) {}

  void begin(const stitch::Plan& plan) override { summary_.has_waits = plan.has_waits; }
  void forked(uint32_t parent_pid, uint32_t child_pid) override;
  void interpreter_lock(uint32_t pid, const stitch::InterpreterLock& lock) override {
    locks_.set_interpreter_lock(pid, lock);
  }
  void event(const stitch::Event& event) override;

  // The stitcher's functions must still exist.
  [[nodiscard]] Report report() const;

 private:
  struct Times {
    const stitch::Function* function = nullptr;
    uint64_t self = 0;
    uint64_t total = 0;
    uint64_t calls = 0;
    uint64_t self_off_cpu = 0;
    uint64_t open = 0;  // Frames, in all lanes.
    Histogram durations;
  };
  struct Lane {
    std::vector<Frame> frames;
    std::vector<SystemCall> calls;
  };

  void enter(Lane& lane, const stitch::Event& entry);
  void leave(Lane& lane, const stitch::Event& end);
  void enter_system_call(Lane& lane, const stitch::Event& entry);
  void leave_system_call(Lane& lane, const stitch::Event& end, uint64_t duration, bool inferred);
  void take_point(Lane& lane, const stitch::Event& event, Times& top, uint64_t elapsed);
  [[nodiscard]] Table layers() const;
  [[nodiscard]] Table functions() const;

  Wanted wanted_;
  views::LaneStacks<Lane> lanes_;
  std::vector<Times> times_;  // By the function's index.
  Times top_level_;
  Summary summary_;
  std::unordered_set<uint32_t> processes_;
  std::unordered_set<uint32_t> threads_;
  Causes causes_;
  Locks locks_;
  Files files_;
};

}  // namespace stratrace::report
