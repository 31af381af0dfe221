// A checked program: every name is resolved, every expression has a type, and every conversion is explicit.
#pragma once

#include <deque>
#include <optional>

#include "d/aggregator.h"
#include "d/arithmetic.h"
#include "d/description.h"
#include "d/format.h"
#include "d/options.h"
#include "d/types.h"

namespace stratrace::d {

struct Subroutine;

struct Variable {
  enum class Scope : uint8_t { global, self, clause };

  std::string name;
  Scope scope;
  const Type* type;
  std::vector<const Type*> keys;  // Of an associative array.
  uint32_t index;
};

struct Expression {
  // Each comment lists the operands.
  enum class Kind : uint8_t {
    constant,  // `number`
    text,      // `text`
    argument,  // `number` says which.
    call,      // The arguments of `subroutine`.

    // These five are places.
    variable,     //
    element,      // The keys.
    dereference,  // pointer
    member,       // record; see `member`.
    item,         // array, index

    address,          // A place that a pointer led to.
    to_string,        // An array of characters, or a pointer to them.
    to_pointer,       // string
    retype,           // A value whose bits stay as they are.
    operation,        // left, right
    compare_strings,  // left, right. Less than, equal to or greater than 0.
    conditional,      // condition, then, else
    sequence,         // first, second
    assignment,  // place, value. `text` is the operator of a compound one; `number` is 1 for a postfix one.
    previous,    // What the place of the enclosing assignment holds.
  };

  Kind kind;
  const Type* type;
  Location where;
  std::vector<const Expression*> operands;
  uint64_t number = 0;
  std::string text;
  Operation operation{};
  const Variable* variable = nullptr;
  const Member* member = nullptr;
  const Subroutine* subroutine = nullptr;
  uint32_t weight = 1;  // How many nodes it has, once inlines are expanded.
  uint32_t height = 1;
  bool assigns = false;

  [[nodiscard]] const Expression& operator[](size_t index) const { return *operands[index]; }
  [[nodiscard]] bool is_place() const { return kind >= Kind::variable && kind <= Kind::item; }
  [[nodiscard]] bool is_zero() const { return kind == Kind::constant && number == 0; }
};

struct Aggregation {
  std::string name;
  Aggregator aggregator;
  std::vector<const Type*> keys;
  uint32_t index;
};

struct Statement {
  enum class Kind : uint8_t {
    evaluate,
    branch,     // The one argument is its condition.
    aggregate,  // The arguments are the keys, the value and the increment.
    speculate,
    commit,
    discard,
    // Each of the rest makes its clause print a line.
    trace,
    tracemem,
    printf,
    printa,
    system,
    clear,
    trunc,
    normalize,
    setopt,
    ftruncate,
    exit,
    nothing,  // The default action.
  };

  Kind kind;
  std::vector<const Expression*> arguments;
  std::vector<const Aggregation*> aggregations;
  bool has_format = false;
  Format format;
  std::vector<Statement> then;
  std::vector<Statement> otherwise;
};

struct Clause {
  size_t source;  // Its index among those compiled.
  std::vector<Description> descriptions;
  const Expression* predicate = nullptr;
  std::vector<Statement> statements;
};

// `provider NAME { probe NAME(TYPE, ...); };`
struct ProviderDefinition {
  struct Probe {
    std::string name;
    std::vector<std::string> parameters;  // Their types, as C spells them.
    Location where;
  };
  std::string name;
  std::vector<Probe> probes;
  Location where;
};

struct Program {
  explicit Program(const Options& chosen) : options(chosen), types(chosen.string_size) {}

  Options options;
  Types types;
  std::deque<Variable> variables;
  std::deque<Aggregation> aggregations;
  std::deque<Expression> expressions;
  std::deque<Clause> clauses;
  std::vector<ProviderDefinition> provider_definitions;
};

// Calls `visit` for each statement of a clause, those inside branches too.
template <typename Visit>
void for_each_statement(const std::vector<Statement>& statements, const Visit& visit) {
  for (const Statement& statement : statements) {
    visit(statement);
    for_each_statement(statement.then, visit);
    for_each_statement(statement.otherwise, visit);
  }
}

template <typename Visit>
void for_each_expression(const Expression& expression, const Visit& visit) {
  for (const Expression* operand : expression.operands) for_each_expression(*operand, visit);
  visit(expression);
}

template <typename Visit>
void for_each_expression(const Clause& clause, const Visit& visit) {
  if (clause.predicate != nullptr) for_each_expression(*clause.predicate, visit);
  for_each_statement(clause.statements, [&](const Statement& statement) {
    for (const Expression* argument : statement.arguments) for_each_expression(*argument, visit);
  });
}

}  // namespace stratrace::d
