// The checker's handling of statements: actions, aggregations and formats.
#include <algorithm>

#include "d/checker.h"

namespace stratrace::d {
namespace {

using Function = Aggregator::Function;

template <typename T>
struct Signature {
  T kind;
  size_t least;
  size_t most;
};

const std::map<std::string_view, Signature<Statement::Kind>> kActions = {
    {"clear", {Statement::Kind::clear, 1, 1}},
    {"commit", {Statement::Kind::commit, 1, 1}},
    {"denormalize", {Statement::Kind::normalize, 1, 1}},
    {"discard", {Statement::Kind::discard, 1, 1}},
    {"exit", {Statement::Kind::exit, 1, 1}},
    {"ftruncate", {Statement::Kind::ftruncate, 0, 0}},
    {"normalize", {Statement::Kind::normalize, 2, 2}},
    {"printa", {Statement::Kind::printa, 1, SIZE_MAX}},
    {"printf", {Statement::Kind::printf, 1, SIZE_MAX}},
    {"setopt", {Statement::Kind::setopt, 1, 2}},
    {"speculate", {Statement::Kind::speculate, 1, 1}},
    {"system", {Statement::Kind::system, 1, SIZE_MAX}},
    {"trace", {Statement::Kind::trace, 1, 1}},
    {"tracemem", {Statement::Kind::tracemem, 2, 3}},
    {"trunc", {Statement::Kind::trunc, 1, 2}}};

const std::map<std::string_view, Signature<Function>> kFunctions = {
    {"avg", {Function::avg, 1, 1}},
    {"count", {Function::count, 0, 0}},
    {"llquantize", {Function::llquantize, 5, 6}},
    {"lquantize", {Function::lquantize, 3, 5}},
    {"max", {Function::max, 1, 1}},
    {"min", {Function::min, 1, 1}},
    {"quantize", {Function::quantize, 1, 2}},
    {"stddev", {Function::stddev, 1, 1}},
    {"sum", {Function::sum, 1, 1}}};

constexpr std::string_view kInterfering[] = {"breakpoint", "chill", "copyout", "copyoutstr",
                                             "panic",      "raise", "stop"};
constexpr std::string_view kUnsupported[] = {
    "ddi_pathname", "freopen",     "getmajor", "getminor",    "json",         "msgdsize",     "msgsize",
    "mutex_owned",  "mutex_owner", "print",    "rw_iswriter", "rw_read_held", "rw_write_held"};

const Node& aggregation_in(const Node& target) {
  return target.kind == Node::Kind::index ? target[0] : target;
}

void check_conversion(const Node& call, size_t number, const Conversion& conversion, const Type& type) {
  if (const char* wanted = conversion.mismatch(type)) {
    fail(call.where, "D_PRINTF_ARG_TYPE", "{}( ) conversion #{} (%{}) is for {}, but its argument is {}",
         call.text, number, conversion.letter, wanted, type.name);
  }
}

}  // namespace

void Checker::refuse_call(const Node& node) {
  const std::string& name = node.text;
  if (kActions.contains(name))
    fail(node.where, "D_OP_ACT", "{}( ) is an action, and must be a whole statement", name);
  if (kFunctions.contains(name))
    fail(node.where, "D_FUNC_IDKIND",
         "{}( ) is an aggregating function, and must be assigned to an aggregation", name);
  if (std::ranges::contains(kInterfering, name)) {
    fail(node.where, "D_UNSUPPORTED",
         "{}( ) is not supported: a clause runs after its probe has fired, and "
         "cannot act on the program",
         name);
  }
  if (std::ranges::contains(kUnsupported, name))
    fail(node.where, "D_UNSUPPORTED", "{}( ) is not supported", name);
  fail(node.where, "D_FUNC_UNDEF", "undefined function name: {}", name);
}

Statement Checker::statement(const Node& node) {
  if (node.kind == Node::Kind::assignment && aggregation_in(node[0]).kind == Node::Kind::aggregation)
    return aggregate(node);
  if (const auto found = kActions.find(node.text); node.kind == Node::Kind::call && found != kActions.end()) {
    check_argument_count(node.where, node.text, node.children.size(), found->second.least,
                         found->second.most);
    return action(node, found->second.kind);
  }
  const Checked value = expression(node);
  // What takes a stack or a symbol is an action as well as a value.
  const bool is_action = value->type->is(Type::Kind::stack) || value->type->is(Type::Kind::symbol);
  return is_action ? traced(value) : Statement{Statement::Kind::evaluate, {value}};
}

Statement Checker::traced(Checked value) {
  if (value->type->is(Type::Kind::array) && value->type->holds_characters() && value->type->size != 0)
    value = as_string(value);
  if (value->type->size == 0 && !value->type->is_text())
    fail(value->where, "D_TRACE_VOID", "trace( ) may not be applied to a void expression");
  return {Statement::Kind::trace, {fitted(value)}};
}

const Expression* Checker::integer_argument(const Node& call, size_t index) {
  const Checked value = expression(call[index]);
  if (!value->type->is_scalar()) {
    fail(call.where, "D_PROTO_ARG",
         "{}( ) argument #{} is incompatible with prototype: it is {}, not an integer", call.text, index + 1,
         value->type->name);
  }
  return value;
}

const Aggregation* Checker::aggregation(const Node& call, size_t index) {
  if (call[index].kind != Node::Kind::aggregation)
    fail(call.where, "D_AGG_ARG", "{}( ) argument #{} must be an aggregation", call.text, index + 1);
  const auto found = aggregations_.find(call[index].text);
  if (found == aggregations_.end())
    fail(call.where, "D_AGG_UNDEF", "undefined aggregation: {}", call[index].text);
  return found->second;
}

Statement Checker::action(const Node& node, Statement::Kind kind) {
  Statement made{kind};
  const size_t count = node.children.size();
  switch (kind) {
    case Statement::Kind::trace: return traced(expression(node[0]));
    case Statement::Kind::printa: check_printa(node, made); break;
    case Statement::Kind::system:
      if (!program_.options.destructive)
        fail(node.where, "D_DESTRUCTIVE", "destructive actions not allowed: system( ) needs -w");
      [[fallthrough]];
    case Statement::Kind::printf: check_printf(node, made); break;
    case Statement::Kind::clear:
    case Statement::Kind::trunc:
    case Statement::Kind::normalize:
      made.aggregations = {aggregation(node, 0)};
      made.arguments = {count == 2 ? integer_argument(node, 1)
                                   : constant(node.where, kind == Statement::Kind::normalize ? 1 : 0)};
      break;
    case Statement::Kind::setopt:
      for (const Node* argument : node.children) made.arguments.push_back(as_string(expression(*argument)));
      if (std::ranges::contains(made.arguments, nullptr))
        fail(node.where, "D_PROTO_ARG", "setopt( ) takes strings");
      break;
    case Statement::Kind::tracemem:
      if (constant_of(node[1], "D_TRACEMEM_SIZE", "tracemem( ) argument #2") <= 0)
        fail(node.where, "D_TRACEMEM_SIZE", "tracemem( ) argument #2 must be positive");
      made.arguments = {as_scalar(expression(node[0])), expression(node[1]),
                        integer_argument(node, count - 1)};
      if (made.arguments[0] == nullptr)
        fail(node.where, "D_TRACEMEM_ADDR", "tracemem( ) argument #1 must be a pointer");
      break;
    default:
      if (count != 0) made.arguments = {integer_argument(node, 0)};
  }
  return made;
}

void Checker::check_printf(const Node& node, Statement& statement) {
  const Checked text = expression(node[0]);
  if (text->kind != Expression::Kind::text)
    fail(node.where, "D_PRINTF_ARG_FMT", "{}( ) argument #1 must be a string constant", node.text);
  statement.format = {node.where, node.text, text->text};
  size_t number = 0;
  for (const Conversion& conversion : statement.format.conversions) {
    ++number;
    const auto next = [&] {
      if (statement.arguments.size() + 1 == node.children.size()) {
        fail(node.where, "D_PRINTF_ARG_PROTO",
             "{}( ) prototype mismatch: conversion #{} (%{}) is missing an argument", node.text, number,
             conversion.letter);
      }
      return statement.arguments.size() + 1;
    };
    if (conversion.of_aggregation)
      fail(node.where, "D_PRINTF_AGG_CONV", "%@ conversion is only for printa( )");
    if (conversion.takes_width) statement.arguments.push_back(integer_argument(node, next()));
    if (conversion.takes_precision) statement.arguments.push_back(integer_argument(node, next()));
    Checked value = expression(node[next()]);
    if (const Checked string = conversion.wants_string() ? as_string(value) : nullptr) value = string;
    check_conversion(node, number, conversion, *value->type);
    statement.arguments.push_back(fitted(value));
  }
  if (statement.arguments.size() + 1 != node.children.size()) {
    fail(node.where, "D_PRINTF_ARG_EXTRA",
         "{}( ) prototype mismatch: only {} arguments required by this format string", node.text,
         statement.arguments.size() + 1);
  }
}

void Checker::check_printa(const Node& node, Statement& statement) {
  if (node[0].kind != Node::Kind::aggregation) {
    const Checked text = expression(node[0]);
    if (text->kind != Expression::Kind::text || node.children.size() == 1)
      fail(node.where, "D_PRINTA_PROTO", "printa( ) takes a string constant, if any, and then aggregations");
    statement.format = {node.where, node.text, text->text};
    statement.has_format = true;
  }
  for (size_t i = statement.has_format ? 1 : 0; i < node.children.size(); ++i)
    statement.aggregations.push_back(aggregation(node, i));
  const std::vector<const Type*>& keys = statement.aggregations[0]->keys;
  for (const Aggregation* other : statement.aggregations) {
    const auto alike = [](const Type* a, const Type* b) { return a->is_text() ? a == b : !b->is_text(); };
    if (!std::ranges::equal(keys, other->keys, alike)) {
      fail(node.where, "D_PRINTA_AGGPROTO", "printa( ): {} and {} do not have matching key signatures",
           statement.aggregations[0]->name, other->name);
    }
  }
  size_t number = 0;
  size_t next_key = 0;
  for (const Conversion& conversion : statement.format.conversions) {
    if (conversion.takes_width || conversion.takes_precision)
      fail(node.where, "D_PRINTF_DYN_PROTO", "printa( ) cannot take a width or precision from an argument");
    if (!conversion.of_aggregation && next_key == keys.size()) {
      fail(node.where, "D_PRINTF_ARG_PROTO",
           "printa( ) prototype mismatch: conversion #{} (%{}) is missing a key", number + 1,
           conversion.letter);
    }
    check_conversion(node, ++number, conversion,
                     conversion.of_aggregation ? *types_["long"] : *keys[next_key++]);
  }
}

Statement Checker::aggregate(const Node& node) {
  const std::string& name = aggregation_in(node[0]).text;
  const Node& call = node[1];
  const auto found = kFunctions.find(call.text);
  if (node.text != "=" || call.kind != Node::Kind::call || found == kFunctions.end())
    fail(node.where, "D_AGG_FUNC", "{} must be assigned the result of an aggregating function", name);
  const size_t count = call.children.size();
  check_argument_count(call.where, call.text, count, found->second.least, found->second.most);
  const auto parameter = [&](size_t index) {
    return index >= count ? 1
                          : constant_of(call[index], "D_AGG_CONST",
                                        fmt::format("{}( ) argument #{}", call.text, index + 1));
  };
  const Function function = found->second.kind;
  const Aggregator aggregator =
      function == Function::quantize ? Aggregator::powers_of_two()
      : function == Function::lquantize
          ? Aggregator::linear(call.where, parameter(1), parameter(2), parameter(3))
      : function == Function::llquantize
          ? Aggregator::log_linear(call.where, parameter(1), parameter(2), parameter(3), parameter(4))
          : Aggregator{function};

  const Operands given = node[0].kind == Node::Kind::index ? keys(node[0][1]) : Operands();
  Aggregation*& known = aggregations_[name];
  if (known == nullptr) {
    known = &program_.aggregations.emplace_back(
        Aggregation{name, aggregator, {}, static_cast<uint32_t>(program_.aggregations.size())});
    for (const Checked key : given) known->keys.push_back(key->type);
  }
  if (known->aggregator != aggregator)
    fail(node.where, "D_AGG_REDEF",
         "aggregation redefined: {} was given another function, or other parameters", name);
  Statement made{Statement::Kind::aggregate, match_keys(node.where, name, given, known->keys), {known}};
  for (size_t i = 0; i < given.size(); ++i) {
    if (made.arguments[i]->type->size > known->keys[i]->size) known->keys[i] = made.arguments[i]->type;
  }
  const bool has_increment = aggregator.is_distribution() && count == found->second.most;
  made.arguments.push_back(count == 0 ? constant(call.where, 1) : integer_argument(call, 0));
  made.arguments.push_back(has_increment ? integer_argument(call, count - 1) : constant(call.where, 1));
  return made;
}

}  // namespace stratrace::d
