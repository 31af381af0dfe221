#include "report/call_tree.h"

#include <algorithm>

#include "views/lane_stacks.h"

namespace stratrace::report {
namespace {

using stitch::Function;
using wire::Layer;

const Function kMore{.layer = Layer::native, .name = "[more]"};
const Function kAsleep{.layer = Layer::kernel, .name = "[asleep]"};
const Function kPreempted{.layer = Layer::kernel, .name = "[preempted]"};
const Function kForTracer{.layer = Layer::kernel, .name = "[waiting for the tracer]"};

}  // namespace

// The child that is found moves to the front, so a loop's calls are found at once.
CallTree::Id CallTree::find_or_add(Id parent, const Function& function, bool may_add) {
  Id* link = &nodes_[parent].first_child;
  while (*link != kRoot && nodes_[*link].function != &function) link = &nodes_[*link].next_sibling;
  Id found = *link;
  if (found != kRoot) {
    *link = nodes_[found].next_sibling;
  } else if (may_add) {
    found = nodes_.size();
    nodes_.push_back({&function, parent, nodes_[parent].depth + 1});
  } else {
    return kRoot;
  }
  nodes_[found].next_sibling = std::exchange(nodes_[parent].first_child, found);
  return found;
}

CallTree::Id CallTree::child(Id parent, const Function& function) {
  if (nodes_[parent].function == &kMore) return parent;
  const Id found =
      find_or_add(parent, function, nodes_.size() < capacity_ && nodes_[parent].depth < kMaxDepth);
  return found != kRoot ? found : find_or_add(parent, kMore, true);
}

CallTree::Id CallTree::enter(Id parent, const stitch::Event& entry) {
  const Id node = child(parent, *entry.function);
  if (!entry.inferred) ++nodes_[node].calls;
  return node;
}

void CallTree::spend(Id node, uint64_t elapsed, const stitch::Event& event) {
  if (views::is_wait(event)) [[unlikely]] {
    const Function& kind = event.mark == wire::Mark::asleep      ? kAsleep
                           : event.mark == wire::Mark::preempted ? kPreempted
                                                                 : kForTracer;
    const uint64_t waited = std::min(event.duration, elapsed);
    Node& wait = nodes_[find_or_add(node, kind, true)];
    ++wait.calls;
    wait.self += waited;
    elapsed -= waited;
  }
  nodes_[node].self += elapsed;
}

std::vector<uint64_t> CallTree::totals() const {
  std::vector<uint64_t> totals(nodes_.size());
  for (Id id = nodes_.size(); id-- > 0;) {
    totals[id] += nodes_[id].self;
    if (id != kRoot) totals[nodes_[id].parent] += totals[id];
  }
  return totals;
}

bool CallTree::is_wait(const Node& node) {
  return node.function == &kAsleep || node.function == &kPreempted || node.function == &kForTracer;
}

}  // namespace stratrace::report
