#include "report/table.h"

#include <algorithm>
#include <map>

#include "support/text.h"
#include "views/values.h"

namespace stratrace::report {
namespace {

Table compare(const Table& old_table, const Table& new_table) {
  const std::vector<Column>& columns = old_table.columns;
  const size_t measure = old_table.column(old_table.measure);
  const size_t count =
      std::find_if(columns.begin(), columns.end(), [](const Column& c) { return c.unit == Unit::count; }) -
      columns.begin();

  struct Figures {
    int64_t measure[2];
    int64_t count[2];
  };
  std::map<std::vector<std::string>, Figures> joined;
  for (const int side : {0, 1}) {
    for (const Row& row : (side == 0 ? old_table : new_table).rows) {
      std::vector<std::string> names;
      for (size_t i = 0; i < columns.size(); ++i) {
        if (columns[i].unit == Unit::name) names.push_back(std::get<std::string>(row[i]));
      }
      Figures& figures = joined[names];
      figures.measure[side] += row[measure].number();
      figures.count[side] += row[count].number();
    }
  }

  Table table{old_table.key,
              old_table.title,
              old_table.usual_rows,
              {{"change", Unit::time_change},
               {"old_" + columns[measure].key, Unit::time},
               {"new_" + columns[measure].key, Unit::time},
               {"old_" + columns[count].key, Unit::count},
               {"new_" + columns[count].key, Unit::count}}};
  std::copy_if(columns.begin(), columns.end(), std::back_inserter(table.columns),
               [](const Column& column) { return column.unit == Unit::name; });
  for (const auto& [names, figures] : joined) {
    const auto& [times, counts] = figures;
    Row& row = table.rows.emplace_back();
    for (const uint64_t number : {times[1] - times[0], times[0], times[1], counts[0], counts[1]})
      row.emplace_back(number);
    row.insert(row.end(), names.begin(), names.end());
  }
  table.rank_by("change");
  return table;
}

}  // namespace

size_t Table::column(std::string_view key) const {
  return std::find_if(columns.begin(), columns.end(), [&](const Column& c) { return c.key == key; }) -
         columns.begin();
}

void Table::rank_by(const std::string& key) {
  if (columns[column(key)].unit != Unit::count) measure = key;
  std::stable_sort(rows.begin(), rows.end(), [index = column(key)](const Row& a, const Row& b) {
    return std::abs(a[index].number()) > std::abs(b[index].number());
  });
}

Report compare(const Report& old_report, const Report& new_report) {
  Report report{{old_report.recordings.front(), new_report.recordings.front()}, {}};
  for (const Table& old_table : old_report.tables) {
    for (const Table& new_table : new_report.tables) {
      if (old_table.key == new_table.key && !old_table.measure.empty())
        report.tables.push_back(compare(old_table, new_table));
    }
  }
  return report;
}

std::string layer_text(const stitch::Function* function) {
  if (function == nullptr) return "";
  return std::string(function->module.empty() ? views::name_of(function->layer)
                                              : module_stem(function->module));
}

std::string name_text(const stitch::Function* function) {
  return function != nullptr ? function->name : "(top level)";
}

}  // namespace stratrace::report
