// The flow trace: one indented line for each event, with each interpreter's start-up folded into one.
#pragma once

#include <deque>
#include <unordered_map>

#include "views/flow_line.h"

namespace stratrace::views {

class Flow final : public stitch::EventSink {
 public:
  Flow(File file, FlowStyle style, bool fold_startup, bool live);

  void begin(const stitch::Plan& plan) override { lines_.set_wall_clock(plan.wall_clock_at_start); }
  void event(const stitch::Event& event) override;
  void tick(uint64_t time) override;
  void finish() override;

  // Whether a start-up may be under way.
  [[nodiscard]] bool is_holding() const { return !starting_.empty(); }
  // Not while it is holding.
  void repeat(const stitch::Event& entry, const Repeat& repeat) {
    lines_.repeat(out_.buffer(), entry, repeat);
  }

 private:
  // Whether an image is an interpreter is known only some time after its exec. Until it is known for every
  // lane, all lines are held back, so that they stay in order.
  struct Starting {
    stitch::Event exec;
    size_t placeholder;               // The held line that will stand for the start-up.
    std::vector<size_t> lines;        // The lane's held lines.
    std::vector<size_t> open_frames;  // Those of them that are entries not yet ended.
  };

  void hold(const stitch::Event& event);
  void fold(const stitch::Event& script_start);
  void release_if_decided();

  TextOutput out_;
  FlowLines lines_;
  bool fold_startup_;
  bool live_;
  std::unordered_map<uint64_t, Starting> starting_;
  std::deque<std::string> held_;
  size_t released_ = 0;  // How many lines have left `held_`.
};

}  // namespace stratrace::views
