// A whole recording as one call tree, from which the flame graph, folded and pprof exports are written.
#pragma once

#include <map>
#include <unordered_map>

#include "report/call_tree.h"
#include "views/lane_stacks.h"

namespace stratrace::exports {

using report::CallTree;

// The root's children stand for programs, and their self time is what ran outside any traced call.
class Paths : public stitch::EventSink {
 public:
  // Behind --under, the time between the calls that pass belongs to nothing.
  explicit Paths(bool top_level) : top_level_(top_level) {}

  void begin(const stitch::Plan& plan) override { plan_ = plan; }
  void forked(uint32_t parent_pid, uint32_t child_pid) override {
    programs_[child_pid] = programs_[parent_pid];
  }
  void event(const stitch::Event& event) override;

 protected:
  // Safe to print. Native functions and system calls say where they are from, as in "libc`read".
  static std::string label_of(const CallTree::Node& node);

  CallTree tree_{1 << 20};
  stitch::Plan plan_{};
  uint64_t duration_ = 0;

 private:
  struct Lane {
    std::vector<CallTree::Id> frames;
  };

  CallTree::Id program_named(std::string_view name);

  bool top_level_;
  views::LaneStacks<Lane> lanes_;
  std::map<std::string, stitch::Function, std::less<>> names_;
  std::unordered_map<uint32_t, CallTree::Id> programs_;  // By pid.
  CallTree::Id program_ = CallTree::kRoot;               // The current lane's.
};

}  // namespace stratrace::exports
