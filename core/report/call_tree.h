// Calls merged by their path from the root, in bounded memory. Waits are leaves.
#pragma once

#include <vector>

#include "stitch/event.h"

namespace stratrace::report {

class CallTree {
 public:
  using Id = uint32_t;
  static constexpr Id kRoot = 0;
  static constexpr uint32_t kMaxDepth = 1000;

  struct Node {
    const stitch::Function* function;
    Id parent;
    uint32_t depth;
    Id first_child = kRoot;  // None.
    Id next_sibling = kRoot;
    uint64_t calls = 0;
    uint64_t self = 0;
  };

  explicit CallTree(size_t capacity) : capacity_(capacity) { clear(); }
  void clear() { nodes_.assign(1, {nullptr, kRoot, 0}); }

  // Where there is no room, or past kMaxDepth, the call goes to a leaf named "[more]", as do those under it.
  Id child(Id parent, const stitch::Function& function);
  Id enter(Id parent, const stitch::Event& entry);
  // Adds the time that `event`'s lane has just spent in `node`.
  void spend(Id node, uint64_t elapsed, const stitch::Event& event);

  // A parent comes before its children.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] std::vector<uint64_t> totals() const;
  [[nodiscard]] static bool is_wait(const Node& node);

 private:
  Id find_or_add(Id parent, const stitch::Function& function, bool may_add);

  size_t capacity_;
  std::vector<Node> nodes_;
};

}  // namespace stratrace::report
