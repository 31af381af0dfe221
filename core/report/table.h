// A report as data, from which its text, its JSON and its page are all made.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "stitch/event.h"

namespace stratrace::report {

enum class Unit : uint8_t {
  name,  // Text that says which row this is, in any recording.
  text,
  count,
  time,
  share,        // A time, shown as a percentage of the column's sum.
  time_change,  // Signed.
  depth,        // Not shown; it indents the row's last name.
};

struct Column {
  std::string key;
  Unit unit;
};

// Text is raw bytes from the target.
struct Cell : std::variant<std::monostate, int64_t, std::string> {
  Cell() = default;
  Cell(uint64_t number) : variant(static_cast<int64_t>(number)) {}
  Cell(std::optional<uint64_t> number) : Cell(number ? Cell(*number) : Cell()) {}
  Cell(std::string text) : variant(std::move(text)) {}
  Cell(std::string_view text) : variant(std::string(text)) {}

  [[nodiscard]] int64_t number() const { return index() == 1 ? std::get<1>(*this) : 0; }
};
using Row = std::vector<Cell>;

struct Table {
  static constexpr size_t kAllRows = ~size_t{0};

  std::string key;
  std::string title;
  size_t usual_rows;  // How many are shown unless the user says.
  std::vector<Column> columns;
  std::vector<Row> rows;
  std::string measure;  // The column that the rows are ranked, and recordings compared, by.

  [[nodiscard]] size_t column(std::string_view key) const;
  // Largest first, whatever the sign.
  void rank_by(const std::string& key);
};

struct Summary {
  std::string command;
  uint64_t duration = 0;
  uint64_t processes = 0;
  uint64_t threads = 0;
  uint64_t calls = 0;
  uint64_t lost = 0;
  bool has_waits = false;
};

struct Report {
  std::vector<Summary> recordings;  // Two, if they are compared.
  std::vector<Table> tables;
};

// Matches each table's rows by their names.
Report compare(const Report& old_report, const Report& new_report);

// A function's layer and name, as cells. Null stands for code outside any traced call.
std::string layer_text(const stitch::Function* function);
std::string name_text(const stitch::Function* function);

}  // namespace stratrace::report
