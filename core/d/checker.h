// The type checker: a syntax tree in, a Program out. Each group of its methods has a file.
#pragma once

#include <functional>
#include <set>

#include "d/compiler.h"
#include "d/subroutine.h"

namespace stratrace::d {

class Checker {
 public:
  struct Unit {
    const Node* items;
    size_t fields;  // See Source.
  };

  Checker(Program& program, const ArgumentTypes& argument_types)
      : program_(program), types_(program.types), argument_types_(argument_types) {}

  void check(const Node& prelude, const std::vector<Unit>& units);

 private:
  // Gives a member another value until the scope ends, since checking goes on after some errors.
  template <typename T>
  class Meanwhile {
   public:
    Meanwhile(T& member, T value) : member_(member), old_(std::exchange(member, std::move(value))) {}
    Meanwhile(const Meanwhile&) = delete;
    Meanwhile& operator=(const Meanwhile&) = delete;
    ~Meanwhile() { member_ = std::move(old_); }

   private:
    T& member_;
    T old_;
  };

  using Checked = const Expression*;
  using Operands = std::vector<Checked>;

  struct Declared {
    std::string name;
    const Type* type;
    std::vector<const Type*> keys;
    std::vector<std::string> key_names;
  };

  // An inline, or an enumerator.
  struct Definition {
    Declared declared;
    const Node* value = nullptr;
    Checked constant = nullptr;
    bool built_in = false;
    bool used = false;
    bool expanding = false;
  };

  // checker.cc
  bool check_clauses(const std::vector<Unit>& units);
  void check_body(const Node& node, std::vector<Statement>& into);
  template <typename Work>
  void attempt(Work work);
  static void never_run(const std::function<void()>& check);

  // declarations.cc
  void declare(const Node& item);
  void declare_variable(const Location& where, const Declared& declared, const std::string& scope);
  void define(const Location& where, Definition definition);
  const Type* base_type(const Node& specifiers);
  const Type* record_type(const Node& node);
  const Type* enumeration_type(const Node& node);
  Declared apply(const Node& declarator, const Type* type);
  Declared single(const Node& declaration) { return apply(declaration[1][0], base_type(declaration[0])); }
  Variable& add_variable(const Location& where, const Declared& declared);

  // names.cc
  Checked name(const Node& node);
  Checked expand(Definition& definition, const Location& where, const Operands& keys);
  Checked index(const Node& node);
  Checked typed_argument(const Node& node);
  Checked member(const Node& node);
  Checked call(const Node& node);
  Checked call(const Location& where, const Subroutine& subroutine, Operands arguments);
  Checked place(const Node& node, const Type* if_new);
  Operands keys(const Node& list);
  Operands match_keys(const Location& where, const std::string& name, const Operands& given,
                      const std::vector<const Type*>& types);
  [[nodiscard]] bool is_known(const std::string& name) const;

  // operators.cc
  Checked expression(const Node& node);
  Checked prefix(const Node& node);
  Checked dereference(const Location& where, Checked pointer);
  Checked binary(const Location& where, std::string_view name, Checked left, Checked right);
  Checked comparison(const Location& where, Operation operation, Checked left, Checked right);
  Checked pointer_arithmetic(const Location& where, std::string_view name, Checked left, Checked right);
  Checked conditional(const Node& node);
  Checked assignment(const Node& node, std::string_view name, Checked right);
  int64_t constant_of(const Node& node, std::string_view tag, std::string_view what);

  // conversions.cc
  // Null for the address of a place that has none.
  Checked add(Expression expression);
  Checked constant(const Location& where, uint64_t value, std::string_view type = "int");
  Checked operate(Operation operation, const Type* type, Checked left, Checked right);
  Checked choose(Checked condition, Checked then, Checked otherwise);
  Checked retyped(Checked value, const Type* type);
  // With no more bits than its type has.
  Checked fitted(Checked value);
  // Each of these gives null if it cannot be done.
  Checked as_scalar(Checked value);
  Checked as_string(Checked value);
  Checked as_condition(Checked value);
  Checked converted(Checked value, const Type* type);
  Checked cast(Checked value, const Type* type);

  // actions.cc
  Statement statement(const Node& node);
  Statement action(const Node& node, Statement::Kind kind);
  Statement aggregate(const Node& node);
  [[noreturn]] static void refuse_call(const Node& node);
  Statement traced(Checked value);
  Checked integer_argument(const Node& call, size_t index);
  const Aggregation* aggregation(const Node& call, size_t index);
  void check_printf(const Node& node, Statement& statement);
  void check_printa(const Node& node, Statement& statement);

  Program& program_;
  Types& types_;
  const ArgumentTypes& argument_types_;
  std::map<std::string, Variable*> variables_;
  std::map<std::string, Aggregation*> aggregations_;
  std::map<std::string, Definition> definitions_;
  std::map<std::string, Checked> parameters_;  // Of the inline being expanded.
  std::set<std::string> built_in_types_;
  const Clause* clause_ = nullptr;
  uint64_t storage_ = 0;
  uint32_t depth_ = 0;
  bool in_prelude_ = true;
  bool tolerant_ = false;
  bool incomplete_ = false;
};

// Throws CompileError unless a call has from `least` to `most` arguments.
void check_argument_count(const Location& where, std::string_view function, size_t given, size_t least,
                          size_t most);

}  // namespace stratrace::d
