// A checked program into bytecode.
#include <algorithm>

#include "d/bytecode.h"
#include "d/subroutine.h"

namespace stratrace::d {
namespace {

using Kind = Expression::Kind;
using Register = uint32_t;

class Generator {
 public:
  Generator(const Program& program, Bytecode& code) : program_(program), code_(code) {}

  void run() {
    for (const Variable& variable : program_.variables) {
      const size_t cells = variable.keys.empty() ? cells_of(*variable.type) : 0;
      homes_.push_back(variable.scope == Variable::Scope::self
                           ? std::exchange(code_.lane_cells, code_.lane_cells + cells)
                           : fresh(cells));
      // A string's first byte is enough.
      const size_t used = variable.type->is_text() ? 1 : cells;
      for (size_t i = 0; i < used && variable.scope == Variable::Scope::clause; ++i)
        code_.clause_locals.push_back(homes_.back() + i);
    }
    for (const Clause& clause : program_.clauses) {
      code_.clauses.push_back(here());
      action_ = 0;
      std::vector<uint32_t> exits;
      if (clause.predicate != nullptr) {
        begin_statement({clause.predicate});
        jump_unless(*clause.predicate, exits);
      }
      statements(clause.statements);
      land(exits);
      emit(Opcode::stop);
    }
  }

 private:
  // A place whose operands have been evaluated.
  struct Place {
    const Expression& root;  // A variable, an element, a dereference, or a struct that is no place.
    uint32_t base;           // Its register, cell, lookup, D pointer or reference.
    std::optional<Register> offset;
    const Expression& whole;
  };

  [[nodiscard]] uint32_t here() const { return code_.instructions.size(); }
  void emit(Opcode opcode, uint32_t to = 0, uint32_t a = 0, uint32_t b = 0) {
    code_.instructions.push_back({opcode, to, a, b});
  }
  Register fresh(size_t count = 1) {
    code_.registers.resize(code_.registers.size() + count);
    return code_.registers.size() - count;
  }
  Register compute(Opcode opcode, uint32_t a = 0, uint32_t b = 0) {
    const Register result = fresh();
    emit(opcode, result, a, b);
    return result;
  }
  Register constant(uint64_t value) {
    const auto [entry, added] = constants_.try_emplace(value, code_.registers.size());
    if (added) code_.registers.push_back(value);
    return entry->second;
  }
  void land(const std::vector<uint32_t>& jumps) {
    for (const uint32_t jump : jumps) code_.instructions[jump].to = here();
  }
  void add_jump(std::vector<uint32_t>& jumps, Opcode opcode, Register a = 0, Register b = 0) {
    jumps.push_back(here());
    emit(opcode, 0, a, b);
  }

  void begin_statement(const std::vector<const Expression*>& arguments) {
    code_.landmarks.push_back({here(), action_});
    changes_midway_ = std::ranges::any_of(arguments, &Expression::assigns);
  }

  void jump_unless(const Expression& condition, std::vector<uint32_t>& jumps) {
    if (condition.kind == Kind::conditional && condition[2].is_zero()) {
      jump_unless(condition[0], jumps);
      return jump_unless(condition[1], jumps);
    }
    if (condition.kind == Kind::operation && condition.operation == Operation::unequal &&
        condition[1].is_zero())
      return jump_unless(condition[0], jumps);
    if (condition.kind != Kind::operation || condition.operation != Operation::equal)
      return add_jump(jumps, Opcode::jump_if_zero, value(condition));
    const Register left = value(condition[0]);
    add_jump(jumps, Opcode::jump_unless_equal, left, value(condition[1]));
  }

  template <typename Then, typename Otherwise>
  void branch(const Expression& condition, Then then, Otherwise otherwise) {
    std::vector<uint32_t> to_otherwise;
    std::vector<uint32_t> to_end;
    jump_unless(condition, to_otherwise);
    then();
    add_jump(to_end, Opcode::jump);
    land(to_otherwise);
    otherwise();
    land(to_end);
  }

  void statements(const std::vector<Statement>& list) {
    for (const Statement& statement : list) {
      const auto& arguments = statement.arguments;
      ++action_;
      begin_statement(arguments);
      if (statement.kind == Statement::Kind::branch) {
        branch(*arguments[0], [&] { statements(statement.then); }, [&] { statements(statement.otherwise); });
      } else if (statement.kind == Statement::Kind::evaluate) {
        if (arguments[0]->kind == Kind::assignment)
          changes_midway_ = std::ranges::any_of(arguments[0]->operands, &Expression::assigns);
        value(*arguments[0]);
      } else if (statement.kind == Statement::Kind::aggregate) {
        const Aggregation& aggregation = *statement.aggregations[0];
        const uint32_t row = lookup({aggregation.index, &aggregation.aggregator, false},
                                    std::span(arguments).first(aggregation.keys.size()));
        const std::vector<Register> amounts = values(std::span(arguments).last(2));
        emit(Opcode::aggregate, amounts[0], row, amounts[1]);
      } else {
        code_.actions.push_back({&statement, values(arguments)});
        emit(Opcode::act, 0, code_.actions.size() - 1);
      }
    }
  }

  std::vector<Register> values(std::span<const Expression* const> expressions) {
    std::vector<Register> registers;
    for (const Expression* expression : expressions) registers.push_back(value(*expression));
    return registers;
  }

  uint32_t lookup(Bytecode::Lookup made, std::span<const Expression* const> keys) {
    for (const Expression* key : keys) made.keys.emplace_back(value(*key), key->type->is_text());
    code_.lookups.push_back(std::move(made));
    return code_.lookups.size() - 1;
  }

  Place place(const Expression& whole) {
    if (whole.kind == Kind::variable) return {whole, homes_[whole.variable->index], {}, whole};
    if (whole.kind == Kind::dereference) return {whole, value(whole[0]), {}, whole};
    if (whole.kind == Kind::element) {
      const bool by_lane = whole.variable->scope == Variable::Scope::self;
      return {whole, lookup({whole.variable->index, nullptr, by_lane}, whole.operands), {}, whole};
    }
    if (!whole.is_place()) return {whole, value(whole), {}, whole};
    const Place outer = place(whole[0]);
    Register offset = whole.kind == Kind::member ? constant(whole.member->offset) : value(whole[1]);
    if (whole.kind == Kind::item) {
      emit(Opcode::check_index, 0, offset, whole[0].type->size / whole.type->size);
      offset = compute(Opcode::multiply, offset, constant(whole.type->size));
    }
    return {outer.root, outer.base, outer.offset ? compute(Opcode::add, *outer.offset, offset) : offset,
            whole};
  }

  Register shifted(const Place& place, Register base) {
    return place.offset ? compute(Opcode::add, base, *place.offset) : base;
  }

  Register reference(const Place& place, bool writing) {
    const uint32_t mode = writing ? 1 : 0;
    switch (place.root.kind) {
      case Kind::dereference:
        return compute(writing ? Opcode::refer_to_write : Opcode::refer_pointer, shifted(place, place.base),
                       place.whole.type->size);
      case Kind::element: return shifted(place, compute(Opcode::refer_element, place.base, mode));
      case Kind::variable:
        return shifted(place,
                       compute(is_self(place) ? Opcode::refer_self : Opcode::refer_static, place.base, mode));
      default: return shifted(place, place.base);
    }
  }

  static bool is_self(const Place& place) { return place.root.variable->scope == Variable::Scope::self; }
  static bool fills_a_cell(const Place& place) {
    return place.whole.kind == Kind::variable && place.whole.type->is_scalar();
  }
  static const Member* bit_field(const Place& place) {
    return place.whole.member != nullptr && place.whole.member->bits != 0 ? place.whole.member : nullptr;
  }

  Register load(const Place& place) {
    const Type& type = *place.whole.type;
    if (fills_a_cell(place) && is_self(place)) return compute(Opcode::load_self, place.base);
    if (fills_a_cell(place)) return changes_midway_ ? compute(Opcode::move, place.base) : place.base;
    const Register bytes = reference(place, false);
    if (type.is_composite()) return bytes;
    if (type.is_text()) return compute(Opcode::load_string, bytes, type.size);
    if (type.size > sizeof(uint64_t))
      fail(place.whole.where, "D_UNSUPPORTED", "{} is not supported", type.name);
    const Register raw = compute(Opcode::load, bytes, type.size);
    const Opcode narrow = type.is_signed ? Opcode::narrow : Opcode::narrow_unsigned;
    if (const Member* field = bit_field(place))
      return compute(narrow, compute(Opcode::shift_right, raw, constant(field->first_bit)),
                     constant(field->bits));
    return type.is_signed && type.size < sizeof(uint64_t) ? compute(narrow, raw, constant(type.size * 8))
                                                          : raw;
  }

  void store(const Place& place, Register value, const Type& given) {
    const Type& type = *place.whole.type;
    if (fills_a_cell(place))
      return is_self(place) ? emit(Opcode::store_self, 0, place.base, value)
                            : emit(Opcode::move, place.base, value);
    if (given.is_composite()) return emit(Opcode::copy_bytes, reference(place, true), value, type.size);
    if (const Member* field = bit_field(place)) {
      const uint64_t mask = calculate(Operation::narrow_unsigned, ~uint64_t{0}, field->bits)
                            << field->first_bit;
      const Register others = compute(
          Opcode::bit_and, compute(Opcode::load, reference(place, false), type.size), constant(~mask));
      const Register moved = compute(Opcode::shift_left, value, constant(field->first_bit));
      value = compute(Opcode::bit_or, others, compute(Opcode::bit_and, moved, constant(mask)));
    }
    // An element that is set to zero takes no room.
    std::vector<uint32_t> to_erase;
    std::vector<uint32_t> to_end;
    if (place.whole.kind == Kind::element)
      add_jump(to_erase, Opcode::jump_if_zero, given.is_text() ? compute(Opcode::load, value, 1) : value);
    emit(given.is_text() ? Opcode::store_string : Opcode::store, reference(place, true), value, type.size);
    if (to_erase.empty()) return;
    add_jump(to_end, Opcode::jump);
    land(to_erase);
    emit(Opcode::erase_element, 0, place.base);
    land(to_end);
  }

  Register assign(const Expression& assignment) {
    const Place target = place(assignment[0]);
    Register old = assignment.text.empty() ? 0 : load(target);
    if (assignment.number != 0) old = compute(Opcode::move, old);
    const Register outer = std::exchange(previous_, old);
    const Register result = value(assignment[1]);
    previous_ = outer;
    store(target, result, *assignment[1].type);
    if (assignment.number != 0) return old;
    return assignment.type->is(Type::Kind::array) ? reference(target, false) : result;
  }

  Register value(const Expression& expression) {
    switch (expression.kind) {
      case Kind::constant: return constant(expression.number);
      case Kind::text: {
        const std::string& text =
            code_.strings.emplace_back(expression.text, 0, program_.options.string_size - 1);
        return constant(reinterpret_cast<uint64_t>(text.c_str()));
      }
      case Kind::argument: return compute(Opcode::argument, expression.number);
      case Kind::call:
        if (expression.subroutine->name == "timestamp") return compute(Opcode::timestamp);
        code_.calls.push_back({expression.subroutine, values(expression.operands)});
        return compute(Opcode::call, code_.calls.size() - 1);
      case Kind::address: {
        const Place found = place(expression[0]);
        return shifted(found, found.base);
      }
      case Kind::to_string:
        return compute(expression[0].type->is_scalar() ? Opcode::string_at : Opcode::load_string,
                       value(expression[0]), expression[0].type->size);
      case Kind::to_pointer: return compute(Opcode::pointer_to, value(expression[0]));
      case Kind::retype: return value(expression[0]);
      case Kind::sequence: return values(expression.operands)[1];
      case Kind::operation:
      case Kind::compare_strings: {
        const std::vector<Register> sides = values(expression.operands);
        return compute(expression.kind == Kind::operation ? static_cast<Opcode>(expression.operation)
                                                          : Opcode::compare_strings,
                       sides[0], sides[1]);
      }
      case Kind::conditional: {
        const Register result = fresh();
        branch(
            expression[0], [&] { emit(Opcode::move, result, value(expression[1])); },
            [&] { emit(Opcode::move, result, value(expression[2])); });
        return result;
      }
      case Kind::assignment: return assign(expression);
      case Kind::previous: return previous_;
      default: return load(place(expression));
    }
  }

  const Program& program_;
  Bytecode& code_;
  std::vector<uint32_t> homes_;  // Each variable's first register, or its first cell in a lane.
  std::map<uint64_t, Register> constants_;
  uint32_t action_ = 0;
  Register previous_ = 0;
  // Then a variable's own register cannot stand for the value that it had when it was read.
  bool changes_midway_ = false;
};

}  // namespace

void generate(const Program& program, Bytecode& code) { Generator(program, code).run(); }

}  // namespace stratrace::d
