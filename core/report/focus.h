// One function: its callers, its callees, and its slowest calls as trees.
#pragma once

#include <map>
#include <memory>

#include "report/call_tree.h"
#include "report/profile.h"
#include "views/text_output.h"

namespace stratrace::report {

class Focus final : public stitch::EventSink {
 public:
  // `name` is as for --under, and may match several functions.
  Focus(std::string name, size_t slowest) : name_(std::move(name)), kept_(slowest) {}

  void begin(const stitch::Plan& plan) override { profile_.begin(plan); }
  void event(const stitch::Event& event) override;

  [[nodiscard]] bool found() const { return !callers_.empty(); }
  // The stitcher's functions must still exist.
  [[nodiscard]] Report report() const;

 private:
  struct Edge {
    uint64_t calls = 0;
    uint64_t total = 0;
  };
  using Edges = std::map<const stitch::Function*, Edge>;

  struct Frame {
    const stitch::Function* function;
    uint64_t start;
    bool matches;
    Edge* as_caller = nullptr;  // The rows that this frame counts in.
    Edge* as_callee = nullptr;
    CallTree::Id node = CallTree::kRoot;  // The root, outside a call of the function.
  };
  struct Call {
    uint64_t start = 0;
    uint32_t tid = 0;
    CallTree tree{1 << 14};
  };
  struct Lane {
    std::vector<Frame> frames;
    std::map<const Edge*, size_t> open_edges;  // So that recursion counts once.
    std::optional<Call> call;                  // The outermost.
  };

  void enter(Lane& lane, const stitch::Event& entry);
  void leave(Lane& lane, const stitch::Event& end);
  [[nodiscard]] Table slowest() const;

  std::string name_;
  size_t kept_;
  Profile profile_{{false, true, false}};
  views::PerFunction<bool> matches_;
  views::LaneStacks<Lane> lanes_;
  Edges callers_;
  Edges callees_;
  std::multimap<uint64_t, Call, std::greater<>> slowest_;
};

}  // namespace stratrace::report
