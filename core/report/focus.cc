#include "report/focus.h"

#include "views/filter.h"

namespace stratrace::report {
namespace {

using stitch::Event;
using stitch::EventType;

// A tree leaves out what took less than this part of its call.
constexpr uint64_t kSmallestPart = 50;

}  // namespace

void Focus::event(const Event& event) {
  profile_.event(event);
  const auto [lane, elapsed] = lanes_.advance(event);
  if (lane.call) lane.call->tree.spend(lane.frames.back().node, elapsed, event);
  if (event.type == EventType::entry) enter(lane, event);
  if (event.type == EventType::end) leave(lane, event);
}

void Focus::enter(Lane& lane, const Event& entry) {
  const Frame* parent = lane.frames.empty() ? nullptr : &lane.frames.back();
  Frame frame{entry.function, entry.clock,
              matches_.get(*entry.function, [&](const stitch::Function& function) {
                return views::is_named(name_, function.name);
              })};
  if (frame.matches) frame.as_caller = &callers_[parent != nullptr ? parent->function : nullptr];
  if (parent != nullptr && parent->matches) frame.as_callee = &callees_[entry.function];
  for (Edge* edge : {frame.as_caller, frame.as_callee}) {
    if (edge == nullptr) continue;
    edge->calls += entry.inferred ? 0 : 1;
    ++lane.open_edges[edge];
  }
  if (frame.matches && !lane.call && kept_ != 0) lane.call = Call{entry.time, entry.tid};
  if (lane.call)
    frame.node = lane.call->tree.enter(parent != nullptr ? parent->node : CallTree::kRoot, entry);
  lane.frames.push_back(frame);
}

void Focus::leave(Lane& lane, const Event& end) {
  const Frame frame = lane.frames.back();
  lane.frames.pop_back();
  const uint64_t duration = end.clock - frame.start;
  for (Edge* edge : {frame.as_caller, frame.as_callee}) {
    if (edge != nullptr && --lane.open_edges[edge] == 0) edge->total += duration;
  }
  if (!lane.call || (!lane.frames.empty() && lane.frames.back().node != CallTree::kRoot)) return;
  if (slowest_.size() < kept_ || duration > slowest_.rbegin()->first) {
    slowest_.emplace(duration, std::move(*lane.call));
    if (slowest_.size() > kept_) slowest_.erase(std::prev(slowest_.end()));
  }
  lane.call.reset();
}

Table Focus::slowest() const {
  Table table{"slowest",
              "Slowest calls, less what took under 2% of each",
              Table::kAllRows,
              {{"at", Unit::time},
               {"tid", Unit::text},
               {"calls", Unit::count},
               {"total", Unit::time},
               {"self", Unit::time},
               {"depth", Unit::depth},
               {"layer", Unit::name},
               {"function", Unit::name}}};
  for (const auto& [duration, call] : slowest_) {
    const std::vector<CallTree::Node>& nodes = call.tree.nodes();
    const std::vector<uint64_t> totals = call.tree.totals();
    for (std::vector<CallTree::Id> pending{nodes[CallTree::kRoot].first_child}; !pending.empty();) {
      const CallTree::Id id = pending.back();
      pending.pop_back();
      const CallTree::Node& node = nodes[id];
      const bool first = node.depth == 1;
      table.rows.push_back({first ? Cell(call.start) : Cell(),
                            first ? Cell(fmt::to_string(call.tid)) : Cell(), node.calls, totals[id],
                            node.self, node.depth - 1, layer_text(node.function), node.function->name});
      const ptrdiff_t siblings = std::ssize(pending);
      for (CallTree::Id child = node.first_child; child != CallTree::kRoot;
           child = nodes[child].next_sibling) {
        if (totals[child] >= duration / kSmallestPart) pending.push_back(child);
      }
      std::sort(pending.begin() + siblings, pending.end(),
                std::greater<>());  // In the order of their first calls.
    }
  }
  return table;
}

Report Focus::report() const {
  Report report = profile_.report();
  std::erase_if(report.tables, [](const Table& table) { return table.key != "functions"; });
  Table& functions = report.tables.front();
  std::erase_if(functions.rows, [&, column = functions.column("function")](const Row& row) {
    return !views::is_named(name_, std::get<std::string>(row[column]));
  });
  const auto add = [&](std::string key, std::string title, const Edges& edges) {
    Table& table = report.tables.emplace_back(Table{
        std::move(key),
        std::move(title),
        10,
        {{"calls", Unit::count}, {"total", Unit::time}, {"layer", Unit::name}, {"function", Unit::name}}});
    for (const auto& [function, edge] : edges)
      table.rows.push_back({edge.calls, edge.total, layer_text(function), name_text(function)});
    table.rank_by("total");
  };
  add("callers", "Callers", callers_);
  add("callees", "Callees", callees_);
  report.tables.push_back(slowest());
  return report;
}

}  // namespace stratrace::report
