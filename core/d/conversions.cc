// The checker's making of expressions, with constants folded, and its conversions between types.
#include "d/checker.h"

namespace stratrace::d {
namespace {

using Kind = Expression::Kind;

constexpr uint32_t kMaxWeight = 100'000;
constexpr size_t kMaxExpressions = 500'000;

bool is_pointed_to(const Expression& place) {
  if (place.kind == Kind::member || place.kind == Kind::item) return is_pointed_to(place[0]);
  return place.kind == Kind::dereference;
}

}  // namespace

const Expression* Checker::add(Expression expression) {
  expression.assigns = expression.kind == Kind::assignment;
  for (const Checked operand : expression.operands) {
    expression.weight = std::min(expression.weight + operand->weight, kMaxWeight);
    expression.height = std::max(expression.height, operand->height + 1);
    expression.assigns |= operand->assigns;
  }
  if (expression.height > 4 * kMaxNesting)
    fail(expression.where, "D_TOO_DEEP", "nesting is over the limit of {}, once inlines are expanded",
         kMaxNesting);
  if (expression.weight == kMaxWeight || program_.expressions.size() == kMaxExpressions)
    fail(expression.where, "D_TOO_LARGE", "the program is too large, once inlines are expanded");
  if (expression.kind == Kind::address && !is_pointed_to(expression[0])) return nullptr;
  return &program_.expressions.emplace_back(std::move(expression));
}

const Expression* Checker::constant(const Location& where, uint64_t value, std::string_view type) {
  return add({Kind::constant, types_[type], where, {}, value});
}

const Expression* Checker::operate(Operation operation, const Type* type, Checked left, Checked right) {
  if (divides(operation) && right->is_zero())
    fail(right->where, "D_DIV_ZERO", "expression contains division by zero");
  if (left->kind == Kind::constant && right->kind == Kind::constant)
    return add({Kind::constant, type, left->where, {}, calculate(operation, left->number, right->number)});
  return add({.kind = Kind::operation,
              .type = type,
              .where = left->where,
              .operands = {left, right},
              .operation = operation});
}

const Expression* Checker::choose(Checked condition, Checked then, Checked otherwise) {
  const Checked chosen = condition->is_zero() ? otherwise : then;
  if (condition->kind == Kind::constant && !chosen->is_place()) return chosen;
  return add({Kind::conditional, then->type, condition->where, {condition, then, otherwise}});
}

const Expression* Checker::retyped(Checked value, const Type* type) {
  if (value->type == type) return value;
  if (value->kind == Kind::constant) return add({Kind::constant, type, value->where, {}, value->number});
  return add({Kind::retype, type, value->where, {value}});
}

// As in DTrace, arithmetic on an int that overflows keeps its high bits until it is stored or printed.
// Scripts rely on that in `5 * 1000000000`.
const Expression* Checker::fitted(Checked value) {
  const Type* type = value->type;
  const bool fits = value->is_place() || value->kind == Kind::call ||
                    (value->kind == Kind::operation && value->operation >= Operation::equal);
  if (!type->is(Type::Kind::integer) || type->size == sizeof(uint64_t) || fits) return value;
  return operate(type->is_signed ? Operation::narrow : Operation::narrow_unsigned, type, value,
                 constant(value->where, type->size * 8));
}

const Expression* Checker::as_scalar(Checked value) {
  if (value->type->is_scalar()) return value;
  if (value->type->is(Type::Kind::string))
    return add({Kind::to_pointer, types_["char *"], value->where, {value}});
  if (!value->type->is(Type::Kind::array)) return nullptr;
  return add({Kind::address, types_.pointer_to(value->type->target), value->where, {value}});
}

const Expression* Checker::as_string(Checked value) {
  if (value->type->is(Type::Kind::string)) return value;
  if (value->is_zero()) return add({Kind::text, types_["string"], value->where});
  if (!value->type->holds_characters()) return nullptr;
  return cast(value, types_["string"]);
}

const Expression* Checker::as_condition(Checked value) {
  if (value->type->is(Type::Kind::string))
    return comparison(value->where, Operation::unequal, value, constant(value->where, 0));
  return value->type->is_scalar() ? value : nullptr;
}

const Expression* Checker::converted(Checked value, const Type* type) {
  if (type->is(Type::Kind::string)) return as_string(value);
  if (value->type == type) return fitted(value);
  if (type->is(Type::Kind::integer))
    return value->type->is(Type::Kind::integer) ? fitted(retyped(value, type)) : nullptr;
  if (type->is(Type::Kind::array) && type->holds_characters() && value->type->is(Type::Kind::string))
    return value;
  if (!type->is(Type::Kind::pointer)) return nullptr;
  if (value->is_zero()) return retyped(value, type);
  value = as_scalar(value);
  if (value == nullptr || !value->type->is(Type::Kind::pointer)) return nullptr;
  const Type* from = value->type->target;
  const bool alike =
      from == type->target || from->is(Type::Kind::none) || type->target->is(Type::Kind::none) ||
      (from->is(Type::Kind::integer) && type->target->is(from->kind) && from->size == type->target->size);
  return alike ? retyped(value, type) : nullptr;
}

const Expression* Checker::cast(Checked value, const Type* type) {
  if (type->is(Type::Kind::none)) return add({Kind::retype, type, value->where, {value}});
  if (value->type == type) return fitted(value);
  if (type->is(Type::Kind::string) && value->type->is(Type::Kind::array) && value->type->size != 0)
    return add({Kind::to_string, type, value->where, {value}});
  value = as_scalar(value);
  if (value == nullptr) return nullptr;
  if (type->is(Type::Kind::string)) return add({Kind::to_string, type, value->where, {value}});
  return type->is_scalar() ? fitted(retyped(value, type)) : nullptr;
}

}  // namespace stratrace::d
