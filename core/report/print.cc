#include "report/print.h"

#include <algorithm>

#include "support/text.h"
#include "views/flow_line.h"
#include "views/jsonl.h"

namespace stratrace::report {
namespace {

using views::append;

constexpr size_t kWidestPadding = 40;
constexpr size_t kLongestCommand = 60;

std::string count_text(int64_t count) { return fmt::format("{}", fmt::group_digits(uint64_t(count))); }

std::string time_text(uint64_t nanoseconds) {
  return nanoseconds == 0 ? "0" : views::duration_text(nanoseconds);
}

std::string counted(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count_text(count), count == 1 ? one : many);
}

std::string cell_text(const Cell& cell, Unit unit, double sum) {
  if (const auto* text = std::get_if<std::string>(&cell)) return printable(*text);
  if (!std::holds_alternative<int64_t>(cell)) return "";
  const int64_t number = cell.number();
  switch (unit) {
    case Unit::time: return time_text(number);
    case Unit::time_change: return (number < 0 ? "-" : number > 0 ? "+" : "") + time_text(std::abs(number));
    case Unit::share: return fmt::format("{:.1f}%", 100 * number / std::max(sum, 1.0));
    default: return count_text(number);
  }
}

size_t rows_shown(const Table& table, size_t top) {
  return table.usual_rows == Table::kAllRows ? table.rows.size() : std::min(table.rows.size(), top);
}

void print_grid(fmt::memory_buffer& out, const Grid& grid) {
  std::vector<size_t> widths(grid.numeric.size());
  for (const std::vector<std::string>& line : grid.lines) {
    for (size_t i = 0; i < line.size(); ++i)
      widths[i] = std::max(widths[i], std::min(line[i].size(), kWidestPadding));
  }
  fmt::format_to(fmt::appender(out), "\n{}\n", grid.title);
  for (const std::vector<std::string>& line : grid.lines) {
    std::string text;
    for (size_t i = 0; i < line.size(); ++i)
      text += fmt::format(fmt::runtime(grid.numeric[i] ? "  {:>{}}" : "  {:<{}}"), line[i], widths[i]);
    append(out, text.substr(0, text.find_last_not_of(' ') + 1) + "\n");
  }
}

std::string row_json(const Table& table, const Row& row) {
  std::vector<std::string> fields;
  for (size_t i = 0; i < row.size(); ++i) {
    if (table.columns[i].unit == Unit::share) continue;
    const auto* text = std::get_if<std::string>(&row[i]);
    fields.push_back(fmt::format(R"("{}":{})", table.columns[i].key,
                                 text != nullptr                           ? views::json_string(*text)
                                 : std::holds_alternative<int64_t>(row[i]) ? fmt::to_string(row[i].number())
                                                                           : "null"));
  }
  return fmt::format("{{{}}}", fmt::join(fields, ","));
}

}  // namespace

std::string summary_text(const Summary& summary) {
  std::string text = printable(summary.command.substr(0, kLongestCommand));
  if (!text.empty()) text += summary.command.size() > kLongestCommand ? "...: " : ": ";
  text += fmt::format("{}, {}, {}, {}", time_text(summary.duration), counted(summary.calls, "call", "calls"),
                      counted(summary.processes, "process", "processes"),
                      counted(summary.threads, "thread", "threads"));
  if (summary.lost != 0) text += ", " + counted(summary.lost, "event lost", "events lost");
  return text;
}

Grid grid_of(const Table& table, size_t top) {
  const size_t shown = rows_shown(table, top);
  Grid grid{printable(table.title), {}, std::vector<std::vector<std::string>>(1 + shown)};
  if (shown < table.rows.size())
    grid.title += fmt::format(" ({} of {})", shown, count_text(table.rows.size()));
  const size_t depth = table.column("depth");
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const auto& [key, unit] = table.columns[i];
    double sum = 0;
    for (const Row& row : table.rows) sum += row[i].number();
    std::vector<std::string> cells;
    for (size_t row = 0; row < shown; ++row) {
      cells.push_back(cell_text(table.rows[row][i], unit, sum));
      if (key == "function" && depth < table.columns.size())
        cells.back().insert(0, 2 * table.rows[row][depth].number(), ' ');
    }
    if (i == depth || std::count(cells.begin(), cells.end(), "") == std::ssize(cells)) continue;
    grid.numeric.push_back(unit != Unit::name && unit != Unit::text);
    for (char& c : grid.lines[0].emplace_back(key)) c = c == '_' ? ' ' : static_cast<char>(std::toupper(c));
    for (size_t row = 0; row < shown; ++row) grid.lines[1 + row].push_back(std::move(cells[row]));
  }
  return grid;
}

void print_text(fmt::memory_buffer& out, const Report& report, std::optional<size_t> top) {
  for (const Summary& summary : report.recordings) {
    if (report.recordings.size() > 1) append(out, &summary == report.recordings.data() ? "old: " : "new: ");
    append(out, summary_text(summary) + "\n");
  }
  for (const Table& table : report.tables) {
    if (!table.rows.empty()) print_grid(out, grid_of(table, top.value_or(table.usual_rows)));
  }
}

void print_json(fmt::memory_buffer& out, const Report& report, std::optional<size_t> top) {
  std::vector<std::string> recordings;
  recordings.reserve(report.recordings.size());
  for (const Summary& summary : report.recordings) {
    recordings.push_back(fmt::format(
        R"({{"command":{},"duration":{},"calls":{},"processes":{},"threads":{},"lost":{},"has_waits":{}}})",
        views::json_string(summary.command), summary.duration, summary.calls, summary.processes,
        summary.threads, summary.lost, summary.has_waits));
  }
  fmt::format_to(fmt::appender(out), R"({{"recordings":[{}])", fmt::join(recordings, ","));
  for (const Table& table : report.tables) {
    fmt::format_to(fmt::appender(out), ",\n\"{}\":[", table.key);
    for (size_t row = 0; row < rows_shown(table, top.value_or(Table::kAllRows)); ++row)
      append(out, (row == 0 ? "\n" : ",\n") + row_json(table, table.rows[row]));
    out.push_back(']');
  }
  append(out, "}\n");
}

}  // namespace stratrace::report
