#include "d/aggregations.h"

#include <algorithm>
#include <set>

namespace stratrace::d {
namespace {

std::vector<Value> decode(std::string_view key, const std::vector<const Type*>& types) {
  std::vector<Value> values;
  for (const Type* type : types) {
    Value& value = values.emplace_back(Value{type, reinterpret_cast<uint64_t>(key.data())});
    if (!type->is_text()) std::memcpy(&value.bits, key.data(), sizeof value.bits);
    key.remove_prefix(type->is_text() ? key.find('\0') + 1 : sizeof value.bits);
  }
  return values;
}

std::strong_ordering compare(const Value& a, const Value& b) {
  if (a.type->is_text()) return std::strcmp(a.text(), b.text()) <=> 0;
  return a.type->is_signed ? static_cast<int64_t>(a.bits) <=> static_cast<int64_t>(b.bits)
                           : a.bits <=> b.bits;
}

std::strong_ordering compare(int64_t a, int64_t b) { return a <=> b; }

// By the item at `first`, and then by the others in turn.
template <typename T>
std::strong_ordering compare(const std::vector<T>& a, const std::vector<T>& b, size_t first) {
  std::strong_ordering order = first < a.size() ? compare(a[first], b[first]) : std::strong_ordering::equal;
  for (size_t i = 0; i < a.size() && std::is_eq(order); ++i) order = compare(a[i], b[i]);
  return order;
}

}  // namespace

Aggregations::Aggregations(const Program& program, const Options& options, const Formatter& formatter)
    : program_(program), options_(options), formatter_(formatter), budget_{options.aggregation_memory} {
  states_.reserve(program.aggregations.size());
  for (const Aggregation& aggregation : program.aggregations)
    states_.push_back({{aggregation.aggregator.cell_count(), budget_}});
}

std::vector<Aggregations::Row> Aggregations::sorted_rows(const std::vector<const Aggregation*>& aggregations,
                                                         const Options& order) {
  std::set<std::string_view> keys;
  for (const Aggregation* aggregation : aggregations) {
    for (const Table::Row& row : table(aggregation->index).rows()) keys.insert(row.first);
  }
  std::vector<Row> rows;
  for (const std::string_view key : keys) {
    Row& row = rows.emplace_back(Row{key, decode(key, aggregations[0]->keys)});
    for (const Aggregation* aggregation : aggregations) {
      const int64_t* cells = table(aggregation->index).find(key);
      row.results.push_back(cells == nullptr ? 0 : aggregation->aggregator.result(cells));
    }
  }
  std::sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) {
    const auto by_value = [&] { return compare(a.results, b.results, order.sort_position); };
    const auto by_key = [&] { return compare(a.keys, b.keys, order.sort_key_position); };
    const std::strong_ordering first = order.sort_by_key ? by_key() : by_value();
    return std::is_lt(std::is_neq(first) ? first : by_key());
  });
  if (order.sort_reversed) std::reverse(rows.begin(), rows.end());
  return rows;
}

void Aggregations::print_value(std::string& out, const Aggregation& aggregation, const Row& row,
                               int64_t result, const Conversion& conversion) {
  State& state = states_[aggregation.index];
  if (!aggregation.aggregator.is_distribution()) {
    return formatter_.convert(
        out, conversion, {program_.types.find("long"), calculate(Operation::divide, result, state.normal)});
  }
  const int64_t* cells = state.table.find(row.key);
  const std::vector<int64_t> zeros(cells == nullptr ? state.table.cells() : 0);
  aggregation.aggregator.print_distribution(out, cells == nullptr ? zeros.data() : cells, state.normal);
}

void Aggregations::print(std::string& out, const std::vector<const Aggregation*>& aggregations,
                         const Format* format) {
  constexpr int kKeyWidth = 50;
  constexpr int kValueWidth = 16;
  for (const Aggregation* aggregation : aggregations) states_[aggregation->index].printed = true;
  for (const Row& row : sorted_rows(aggregations, options_)) {
    if (format == nullptr) {
      for (const Value& key : row.keys) formatter_.print_plainly(out, key, kKeyWidth);
      for (size_t i = 0; i < aggregations.size(); ++i) {
        if (!aggregations[i]->aggregator.is_distribution()) out += ' ';
        print_value(out, *aggregations[i], row, row.results[i], {.width = kValueWidth, .letter = 'd'});
      }
      out += '\n';
      continue;
    }
    size_t next_key = 0;
    size_t next_value = 0;
    for (const Conversion& conversion : format->conversions) {
      out += conversion.before;
      if (conversion.of_aggregation) {
        const size_t i = std::min(next_value++, aggregations.size() - 1);
        print_value(out, *aggregations[i], row, row.results[i], conversion);
      } else {
        formatter_.convert(out, conversion, row.keys[next_key++]);
      }
    }
    out += format->after;
  }
}

void Aggregations::print_the_unprinted(std::string& out) {
  for (const Aggregation& aggregation : program_.aggregations) {
    if (!states_[aggregation.index].printed) print(out, {&aggregation}, nullptr);
  }
}

void Aggregations::clear(const Aggregation& aggregation) {
  const Table& rows = table(aggregation.index);
  for (const Table::Row& row : rows.rows()) std::fill_n(row.second.get(), rows.cells(), 0);
}

void Aggregations::truncate(const Aggregation& aggregation, int64_t count) {
  const std::vector<Row> rows = sorted_rows({&aggregation}, {.sort_reversed = count >= 0});
  for (size_t i = count >= 0 ? count : -static_cast<uint64_t>(count); i < rows.size(); ++i)
    table(aggregation.index).erase(rows[i].key);
}

}  // namespace stratrace::d
