// The checker's handling of operators.
#include <algorithm>

#include "d/checker.h"

namespace stratrace::d {
namespace {

using Kind = Expression::Kind;

const std::map<std::string_view, Operation> kOperations = {
    {"+", Operation::add},          {"-", Operation::subtract},  {"*", Operation::multiply},
    {"/", Operation::divide},       {"%", Operation::remainder}, {"&", Operation::bit_and},
    {"|", Operation::bit_or},       {"^", Operation::bit_xor},   {"<<", Operation::shift_left},
    {">>", Operation::shift_right}, {"==", Operation::equal},    {"!=", Operation::unequal},
    {"<", Operation::less},         {"<=", Operation::at_most},  {">", Operation::greater},
    {">=", Operation::at_least}};

Operation for_type(Operation operation, const Type* type) {
  const bool has_sign =
      divides(operation) || operation == Operation::shift_right || operation >= Operation::less;
  return has_sign && !type->is_signed ? static_cast<Operation>(static_cast<uint8_t>(operation) + 1)
                                      : operation;
}

[[noreturn]] void incompatible(const Location& where, const Type* left, std::string_view name,
                               const Type* right) {
  fail(where, "D_OP_INCOMPAT", R"(operands have incompatible types: "{}" {} "{}")", left->name, name,
       right->name);
}

}  // namespace

const Expression* Checker::expression(const Node& node) {
  const Meanwhile deeper(depth_, depth_ + 1);
  if (depth_ > kMaxNesting)
    fail(node.where, "D_TOO_DEEP", "nesting is over the limit of {}, once inlines are expanded", kMaxNesting);
  switch (node.kind) {
    case Node::Kind::integer: return constant(node.where, node.number, node.text);
    case Node::Kind::string: return add({Kind::text, types_["string"], node.where, {}, 0, node.text});
    case Node::Kind::name: return name(node);
    case Node::Kind::call: return call(node);
    case Node::Kind::index: return index(node);
    case Node::Kind::dot:
    case Node::Kind::arrow: return member(node);
    case Node::Kind::prefix: return prefix(node);
    case Node::Kind::postfix:
      return assignment(node, node.text.substr(1), constant(node.where, 1, "int64_t"));
    case Node::Kind::assignment:
      return assignment(node, node.text.substr(0, node.text.size() - 1), expression(node[1]));
    case Node::Kind::conditional: return conditional(node);
    case Node::Kind::binary: {
      const Checked left = expression(node[0]);
      const bool decides = left->kind == Kind::constant && node.text == (left->is_zero() ? "&&" : "||");
      if (!decides) return binary(node.where, node.text, left, expression(node[1]));
      never_run([&] { binary(node.where, node.text, left, expression(node[1])); });
      return constant(node.where, left->is_zero() ? 0 : 1);
    }
    case Node::Kind::cast: {
      const Type* type = single(node[0]).type;
      const Checked value = expression(node[1]);
      if (const Checked result = cast(value, type)) return result;
      fail(node.where, "D_CAST_INVAL", R"(invalid cast expression: "{}" to "{}")", value->type->name,
           type->name);
    }
    case Node::Kind::size_of: {
      const Checked value = node[0].kind == Node::Kind::declaration ? nullptr : expression(node[0]);
      const uint64_t size = value == nullptr            ? single(node[0]).type->size
                            : value->kind == Kind::text ? value->text.size() + 1
                                                        : value->type->size;
      if (size == 0) fail(node.where, "D_SIZEOF_TYPE", "cannot apply sizeof to an operand of unknown size");
      return constant(node.where, size, "size_t");
    }
    case Node::Kind::offset_of: {
      const Type* type = single(node[0]).type;
      const auto found = std::ranges::find(type->members, node.text, &Member::name);
      if (found == type->members.end())
        fail(node.where, "D_TYPE_MEMBER", "{} is not a member of {}", node.text, type->name);
      if (found->bits != 0)
        fail(node.where, "D_OFFSETOF_BITFIELD", "cannot take offset of a bit-field: {}", node.text);
      return constant(node.where, found->offset, "size_t");
    }
    default:
      fail(node.where, "D_AGG_USE", "{} is an aggregation, and has no value that can be read", node.text);
  }
}

int64_t Checker::constant_of(const Node& node, std::string_view tag, std::string_view what) {
  const Checked value = expression(node);
  if (value->kind != Kind::constant || !value->type->is(Type::Kind::integer))
    fail(node.where, tag, "{} must be an integer constant", what);
  return static_cast<int64_t>(value->number);
}

const Expression* Checker::prefix(const Node& node) {
  const std::string& name = node.text;
  const Location& where = node.where;
  if (name == "++" || name == "--") return assignment(node, name.substr(1), constant(where, 1, "int64_t"));
  const Checked value = expression(node[0]);
  if (name == "*") return dereference(where, value);
  if (name == "!") return binary(where, "^^", value, constant(where, 1));
  if (name == "&") {
    const Checked address = add({Kind::address, types_.pointer_to(value->type), where, {value}});
    if (address == nullptr || (value->member != nullptr && value->member->bits != 0))
      fail(where, "D_ADDROF_VAR", "& can be applied only to what a pointer leads to, and not to a bit-field");
    return address;
  }
  if (name == "stringof") {
    if (const Checked text = cast(value, types_["string"])) return text;
    fail(where, "D_STRINGOF_TYPE", "cannot apply stringof to a value of type {}", value->type->name);
  }
  if (!value->type->is(Type::Kind::integer))
    fail(where, "D_OP_ARITH", "operator {} requires an operand of integral type", name);
  return name == "~" ? binary(where, "^", constant(where, -1), value)
                     : binary(where, name, constant(where, 0), value);
}

const Expression* Checker::dereference(const Location& where, Checked pointer) {
  if (pointer->type->is(Type::Kind::array) && pointer->type->size != 0)
    return add({Kind::item, pointer->type->target, where, {pointer, constant(where, 0)}});
  pointer = as_scalar(pointer);
  if (pointer == nullptr || !pointer->type->is(Type::Kind::pointer))
    fail(where, "D_DEREF_NONPTR", "cannot dereference non-pointer type");
  const Type* type = pointer->type->target;
  if (type->is(Type::Kind::none)) fail(where, "D_DEREF_VOID", "cannot dereference pointer to void");
  if (type->size == 0)
    fail(where, "D_OP_INCOMPLETE", "cannot dereference pointer to incomplete {}", type->name);
  return add({Kind::dereference, type, where, {pointer}});
}

const Expression* Checker::binary(const Location& where, std::string_view name, Checked left, Checked right) {
  if (name == ",") return add({Kind::sequence, right->type, where, {left, right}});
  if (name == "&&" || name == "||" || name == "^^") {
    const auto truth = [&](Checked value) {
      value = as_condition(value);
      if (value == nullptr) fail(where, "D_OP_SCALAR", "a logical operator requires operands of scalar type");
      const bool is_truth = value->kind == Kind::operation && value->operation >= Operation::equal &&
                            value->operation < Operation::narrow;
      return is_truth ? value : operate(Operation::unequal, types_["int"], value, constant(where, 0));
    };
    if (name == "^^") return operate(Operation::unequal, types_["int"], truth(left), truth(right));
    return name == "&&" ? choose(truth(left), truth(right), constant(where, 0))
                        : choose(truth(left), constant(where, 1), truth(right));
  }
  const Operation operation = kOperations.at(name);
  if (operation >= Operation::equal) {
    if (const Checked result = comparison(where, operation, left, right)) return result;
    incompatible(where, left->type, name, right->type);
  }
  if (!left->type->is(Type::Kind::integer) || !right->type->is(Type::Kind::integer)) {
    if (name == "+" || name == "-") return pointer_arithmetic(where, name, left, right);
    fail(where, "D_OP_INT", "operator {} requires operands of integral type", name);
  }
  const bool shifts = operation >= Operation::shift_left;
  const Type* type = shifts ? types_.promoted(left->type) : types_.common(left->type, right->type);
  const auto wrapped = [&](Checked value) { return type->is_signed ? value : fitted(value); };
  return wrapped(operate(for_type(operation, type), type, wrapped(retyped(left, type)),
                         shifts ? right : wrapped(retyped(right, type))));
}

const Expression* Checker::comparison(const Location& where, Operation operation, Checked left,
                                      Checked right) {
  const Type* result = types_["int"];
  if (left->type->is(Type::Kind::string) || right->type->is(Type::Kind::string)) {
    left = as_string(left);
    right = as_string(right);
    if (left == nullptr || right == nullptr) return nullptr;
    return operate(operation, result, add({Kind::compare_strings, result, where, {left, right}}),
                   constant(where, 0));
  }
  left = as_scalar(left);
  right = as_scalar(right);
  if (left == nullptr || right == nullptr) return nullptr;
  const Type* type = types_.common(left->type, right->type);
  if (type->is_signed || type->size == sizeof(uint64_t))
    return operate(for_type(operation, type), result, left, right);
  return operate(for_type(operation, type), result, converted(left, type), converted(right, type));
}

const Expression* Checker::pointer_arithmetic(const Location& where, std::string_view name, Checked left,
                                              Checked right) {
  const bool swapped = name == "+" && left->type->is(Type::Kind::integer);
  const Checked pointer = as_scalar(swapped ? right : left);
  const Checked other = swapped ? left : right;
  if (pointer == nullptr || !pointer->type->is(Type::Kind::pointer))
    incompatible(where, left->type, name, right->type);
  const Checked step = constant(where, std::max<uint64_t>(pointer->type->target->size, 1), "long");
  if (other->type->is(Type::Kind::integer))
    return operate(kOperations.at(name), pointer->type, pointer,
                   operate(Operation::multiply, step->type, other, step));
  if (name != "-" || other->type != pointer->type) incompatible(where, left->type, name, right->type);
  return operate(Operation::divide, step->type, operate(Operation::subtract, step->type, pointer, other),
                 step);
}

const Expression* Checker::conditional(const Node& node) {
  const Checked condition = as_condition(expression(node[0]));
  if (condition == nullptr) fail(node.where, "D_OP_SCALAR", "operator ?: expression must be of scalar type");
  const Checked then = expression(node[1]);
  const Checked otherwise = expression(node[2]);
  const Type* type = then->type->is(Type::Kind::integer) || otherwise->type->is(Type::Kind::string)
                         ? otherwise->type
                         : then->type;
  if (then->type->is(Type::Kind::integer) && type->is(Type::Kind::integer))
    type = types_.common(then->type, type);
  const auto unified = [&](Checked value) {
    const Checked result = value->type == type ? value : converted(value, type);
    if (result == nullptr) incompatible(node.where, then->type, ":", otherwise->type);
    return result;
  };
  return choose(condition, unified(then), unified(otherwise));
}

// `name` is the operator of a compound assignment, or empty.
const Expression* Checker::assignment(const Node& node, std::string_view name, Checked right) {
  const Checked target = place(node[0], right->type);
  const Type* type = target->type;
  if (!name.empty()) right = binary(node.where, name, add({Kind::previous, type, node.where}), right);
  const Checked value = converted(right, type);
  if (value == nullptr) incompatible(node.where, type, "=", right->type);
  return add({Kind::assignment,
              type,
              node.where,
              {target, value},
              node.kind == Node::Kind::postfix ? 1U : 0U,
              std::string(name)});
}

}  // namespace stratrace::d
