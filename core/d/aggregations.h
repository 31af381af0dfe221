// The contents of a program's aggregations: sorting, printing and trimming them.
#pragma once

#include "d/program.h"
#include "d/table.h"

namespace stratrace::d {

class Aggregations {
 public:
  Aggregations(const Program& program, const Options& options, const Formatter& formatter);

  Table& table(uint32_t index) { return states_[index].table; }
  Budget& budget() { return budget_; }

  // Rows with the same key are joined. `format` is null for the default layout.
  void print(std::string& out, const std::vector<const Aggregation*>& aggregations, const Format* format);
  void print_the_unprinted(std::string& out);
  void clear(const Aggregation& aggregation);
  // Keeps the rows with the largest values, or the smallest if `count` is negative.
  void truncate(const Aggregation& aggregation, int64_t count);
  void normalize(const Aggregation& aggregation, int64_t normal) {
    states_[aggregation.index].normal = normal;
  }

 private:
  struct State {
    Table table;
    int64_t normal = 1;
    bool printed = false;
  };

  struct Row {
    std::string_view key;
    std::vector<Value> keys;
    std::vector<int64_t> results;
  };

  std::vector<Row> sorted_rows(const std::vector<const Aggregation*>& aggregations, const Options& order);
  void print_value(std::string& out, const Aggregation& aggregation, const Row& row, int64_t result,
                   const Conversion& conversion);

  const Program& program_;
  const Options& options_;
  const Formatter& formatter_;
  Budget budget_;
  std::vector<State> states_;
};

}  // namespace stratrace::d
