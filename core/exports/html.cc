// One page that needs nothing else: page.html, with the recording as JSON in place of its marker.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "exports/formats.h"
#include "exports/paths.h"
#include "report/print.h"
#include "report/profile.h"
#include "support/text.h"
#include "views/values.h"

namespace stratrace::exports {
namespace {

using nlohmann::json;

constexpr std::string_view kPage =
#include "page.inc"
    ;
constexpr std::string_view kMarker = "RECORDING_AS_JSON";

// The narrowest beyond these are left out, and their time stays in their parents.
constexpr size_t kMaxNodes = 100'000;
constexpr size_t kTableRows = 25;

class Html final : public Paths {
 public:
  Html(File file, const Source& source)
      : Paths(source.top_level),
        file_(std::move(file)),
        profile_({source.top_level, true, true}),
        closing_lines_(source.closing_lines) {}

  void begin(const stitch::Plan& plan) override { profile_.begin(plan); }
  void forked(uint32_t parent_pid, uint32_t child_pid) override {
    Paths::forked(parent_pid, child_pid);
    profile_.forked(parent_pid, child_pid);
  }
  void interpreter_lock(uint32_t pid, const stitch::InterpreterLock& lock) override {
    profile_.interpreter_lock(pid, lock);
  }
  void event(const stitch::Event& event) override {
    Paths::event(event);
    profile_.event(event);
  }

  void finish() override {
    const report::Report report = profile_.report();
    json data = graph();
    data["summary"] = report::summary_text(report.recordings.front());
    data["notes"] = closing_lines_;
    data["tables"] = json::array();
    for (const report::Table& table : report.tables) {
      if (table.rows.empty()) continue;
      const report::Grid grid = report::grid_of(table, kTableRows);
      data["tables"].push_back({{"title", grid.title}, {"numeric", grid.numeric}, {"lines", grid.lines}});
    }
    // Inside a script element, only a `<` can begin markup.
    std::string escaped;
    for (const char c : data.dump(-1, ' ', true)) escaped += c == '<' ? "\\u003c" : std::string(1, c);
    const size_t marker = kPage.find(kMarker);
    for (const std::string_view part :
         {kPage.substr(0, marker), std::string_view(escaped), kPage.substr(marker + kMarker.size())}) {
      file_.write(part);
    }
  }

 private:
  static json describe(const CallTree::Node& node) {
    const stitch::Function& function = *node.function;
    const std::string_view layer = CallTree::is_wait(node) ? "off the CPU"
                                   : node.depth == 1       ? "program"
                                                           : views::name_of(function.layer);
    return {
        {"name", label_of(node)},
        {"layer", layer},
        {"place", function.line != 0 ? fmt::format("{}:{}", printable(function.file), function.line) : ""}};
  }

  // A node is [parent, function, total, self, calls], and comes after its parent.
  [[nodiscard]] json graph() const {
    const std::vector<CallTree::Node>& nodes = tree_.nodes();
    const std::vector<uint64_t> totals = tree_.totals();
    uint64_t too_narrow = 0;
    if (std::vector<uint64_t> ranked = totals; ranked.size() > kMaxNodes) {
      std::nth_element(ranked.begin(), ranked.begin() + kMaxNodes, ranked.end(), std::greater<>());
      too_narrow = ranked[kMaxNodes];
    }
    json functions = json::array({{{"name", "all"}, {"layer", "program"}, {"place", ""}}});
    json rows = json::array({{nullptr, 0, totals[CallTree::kRoot], 0, 0}});
    std::unordered_map<const stitch::Function*, size_t> numbers;
    std::vector<uint32_t> row_of(nodes.size());
    for (CallTree::Id id = 1; id < nodes.size(); ++id) {
      if (totals[id] <= too_narrow) continue;
      const CallTree::Node& node = nodes[id];
      const auto [number, added] = numbers.try_emplace(node.function, functions.size());
      if (added) functions.push_back(describe(node));
      row_of[id] = rows.size();
      rows.push_back({row_of[node.parent], number->second, totals[id], node.self, node.calls});
    }
    return {{"functions", std::move(functions)}, {"nodes", std::move(rows)}};
  }

  File file_;
  report::Profile profile_;
  const std::vector<std::string>& closing_lines_;
};

}  // namespace

std::unique_ptr<stitch::EventSink> make_html(File file, const Source& source) {
  return std::make_unique<Html>(std::move(file), source);
}

}  // namespace stratrace::exports
