// A report as text or as JSON.
#pragma once

#include <fmt/format.h>

#include "report/table.h"

namespace stratrace::report {

// Each table is cut to `top` rows. Without it, text has each table's usual number, and JSON has all.
void print_text(fmt::memory_buffer& out, const Report& report, std::optional<size_t> top);
void print_json(fmt::memory_buffer& out, const Report& report, std::optional<size_t> top);

// The parts of the text. They are safe for a terminal.
std::string summary_text(const Summary& summary);
struct Grid {
  std::string title;
  std::vector<bool> numeric;
  std::vector<std::vector<std::string>> lines;  // The headings come first.
};
Grid grid_of(const Table& table, size_t top);

}  // namespace stratrace::report
