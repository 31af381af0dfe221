// Folds a run of like sibling calls into the first of them and one line for the rest.
//
// Two calls are alike if their subtrees have the same functions, marks, ends and errors, and the same paths,
// addresses and timeouts in their system calls. Lines stay in order of time, so an event of another lane
// ends a run.
#pragma once

#include "views/flow.h"
#include "views/held_event.h"

namespace stratrace::views {

class Repeats final : public stitch::EventSink {
 public:
  explicit Repeats(Flow& flow) : flow_(flow), held_(kHeld) {}

  void begin(const stitch::Plan& plan) override { flow_.begin(plan); }
  void event(const stitch::Event& event) override;
  void tick(uint64_t time) override { flow_.tick(time); }
  void finish() override;

 private:
  static constexpr size_t kHeld = 4096;

  // An open frame, or the place of those whose parent is not known. Positions count every line ever held.
  struct Level {
    uint64_t start = 0;
    uint64_t shape = 0;  // A hash of the subtree so far.
    // The run that its latest children form.
    uint64_t run_shape = 0;
    uint64_t run_start = 0;  // Just past the run's first call.
    Repeat run;
    bool folded = false;  // The run's line is at `run_start`.
  };
  struct Line {
    HeldEvent event;
    Repeat repeat;  // If it has a count, `event` only places the line.
  };

  void hold(const stitch::Event& event);
  void end_call(const stitch::Event& end);
  void release(uint64_t until);
  void restart();

  Flow& flow_;
  std::vector<Line> held_;  // A ring.
  uint64_t first_ = 0;
  uint64_t end_ = 0;
  uint64_t lane_ = 0;
  std::vector<Level> levels_{1};
};

}  // namespace stratrace::views
