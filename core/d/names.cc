// The checker's handling of names: variables, inlines, members and subroutines.
#include <algorithm>

#include "d/checker.h"
#include "wire/glob.h"

namespace stratrace::d {
namespace {

using Kind = Expression::Kind;

constexpr size_t kMaxArguments = 12;

// DTrace has these, but their values are not captured.
constexpr std::string_view kKernelVariables[] = {"caller", "chip", "curcpu", "curthread",
                                                 "cwd",    "fds",  "ipl",    "lgrp",
                                                 "pset",   "root", "uregs",  "zonename"};

std::optional<uint64_t> argument_number(std::string_view name) {
  if (!wire::glob_matches("arg[0-9]", name)) return std::nullopt;
  return name.back() - '0';
}

}  // namespace

bool Checker::is_known(const std::string& name) const {
  return variables_.contains(name) || definitions_.contains(name) || parameters_.contains(name) ||
         find_variable(name) != nullptr || argument_number(name) || name == "args";
}

const Expression* Checker::name(const Node& node) {
  const std::string& name = node.text;
  if (const auto parameter = parameters_.find(name); parameter != parameters_.end()) return parameter->second;
  if (const auto found = variables_.find(name); found != variables_.end()) {
    if (!found->second->keys.empty())
      fail(node.where, "D_ARR_BADREF", "{} is an associative array, and needs its keys", name);
    return add({.kind = Kind::variable,
                .type = found->second->type,
                .where = node.where,
                .variable = found->second});
  }
  if (const auto found = definitions_.find(name); found != definitions_.end())
    return expand(found->second, node.where, {});
  if (const auto number = argument_number(name))
    return add({Kind::argument, types_["int64_t"], node.where, {}, *number});
  if (const Subroutine* variable = find_variable(name)) return call(node.where, *variable, {});
  if (std::ranges::contains(kKernelVariables, name))
    fail(node.where, "D_UNSUPPORTED", "the variable {} is not supported: its value is not captured", name);
  if (name.contains("->"))
    fail(node.where, "D_IDENT_UNDEF", "{} has not yet been declared or assigned", name);
  fail(node.where, "D_IDENT_UNDEF", "failed to resolve {}: Unknown variable name", name);
}

const Expression* Checker::expand(Definition& definition, const Location& where, const Operands& keys) {
  const Declared& declared = definition.declared;
  const Operands values = match_keys(where, declared.name, keys, declared.keys);
  if (definition.constant != nullptr) return definition.constant;
  if (definition.expanding)
    fail(where, "D_DECL_IDRED", "inline {} is defined in terms of itself", declared.name);
  const Meanwhile expanding(definition.expanding, true);
  const Meanwhile inner(parameters_, {});
  for (size_t i = 0; i < values.size(); ++i) parameters_[declared.key_names[i]] = values[i];
  const Checked value = expression(*definition.value);
  definition.used = true;
  const Checked result = converted(value, declared.type);
  if (result == nullptr) {
    fail(value->where, "D_OP_INCOMPAT", R"(inline {} definition uses incompatible types: "{}" = "{}")",
         declared.name, declared.type->name, value->type->name);
  }
  if (keys.empty() && (result->kind == Kind::constant || result->kind == Kind::text))
    definition.constant = result;
  return result->is_place() && !result->type->is_composite()
             ? add({Kind::retype, result->type, where, {result}})
             : result;
}

Checker::Operands Checker::keys(const Node& list) {
  Operands keys;
  for (const Node* node : list.children) {
    const Checked key = expression(*node);
    const bool is_characters = key->type->is(Type::Kind::array) && key->type->holds_characters();
    if (!key->type->is_scalar() && !key->type->is_text() && !is_characters)
      fail(node->where, "D_KEY_TYPE", "{} may not be used as key #{}", key->type->name, keys.size() + 1);
    keys.push_back(is_characters ? as_string(key) : key);
  }
  return keys;
}

Checker::Operands Checker::match_keys(const Location& where, const std::string& name, const Operands& given,
                                      const std::vector<const Type*>& types) {
  if (given.size() != types.size()) {
    fail(where, "D_PROTO_LEN", "{}[ ] prototype mismatch: {} key{} passed, {} expected", name, given.size(),
         given.size() == 1 ? "" : "s", types.size());
  }
  Operands matched;
  for (size_t i = 0; i < given.size(); ++i) {
    // Two integers that differ stay two keys, whatever type the first use had.
    const bool wider = types[i]->is(Type::Kind::integer) && given[i]->type->is(Type::Kind::integer) &&
                       given[i]->type->size > types[i]->size;
    matched.push_back(wider ? fitted(given[i]) : converted(given[i], types[i]));
    if (matched.back() == nullptr) {
      fail(where, "D_PROTO_ARG", "{}[ ] key #{} is incompatible with prototype: it is {}, not {}", name,
           i + 1, given[i]->type->name, types[i]->name);
    }
  }
  return matched;
}

const Expression* Checker::index(const Node& node) {
  const std::string name = node[0].kind == Node::Kind::name ? node[0].text : "";
  if (name == "args") return typed_argument(node);
  if (const auto found = variables_.find(name); found != variables_.end() && !found->second->keys.empty()) {
    const Variable* array = found->second;
    return add({.kind = Kind::element,
                .type = array->type,
                .where = node.where,
                .operands = match_keys(node.where, name, keys(node[1]), array->keys),
                .variable = array});
  }
  if (const auto found = definitions_.find(name);
      found != definitions_.end() && !found->second.declared.keys.empty()) {
    return expand(found->second, node.where, keys(node[1]));
  }
  Checked array = expression(node[0]);
  const Checked position = expression(node[1][0]);
  if (node[1].children.size() != 1 || !position->type->is(Type::Kind::integer))
    fail(node.where, "D_ARR_BADREF", "operator [ ] takes one integer, unless the array is associative");
  if (array->type->is(Type::Kind::string)) array = as_scalar(array);
  if (array->type->is(Type::Kind::pointer))
    return dereference(node.where, binary(node.where, "+", array, position));
  if (!array->type->is(Type::Kind::array))
    fail(node.where, "D_ARR_BADREF", "operator [ ] cannot be applied to type \"{}\"", array->type->name);
  if (const Checked pointer = as_scalar(array); pointer != nullptr && array->type->size == 0)
    return dereference(node.where, binary(node.where, "+", pointer, position));
  if (position->kind == Kind::constant && position->number >= array->type->size / array->type->target->size)
    fail(node.where, "D_ARR_BOUNDS", "index {} is outside the bounds of {}", position->number,
         array->type->name);
  return add({Kind::item, array->type->target, node.where, {array, position}});
}

const Expression* Checker::typed_argument(const Node& node) {
  const auto number = static_cast<uint64_t>(constant_of(node[1][0], "D_ARGS_IDX", "the index of args[ ]"));
  if (node[1].children.size() != 1 || number >= kMaxArguments)
    fail(node.where, "D_ARGS_IDX", "args[ ] takes one index, from 0 to {}", kMaxArguments - 1);
  std::set<ArgumentType> found;
  for (const Description& description :
       clause_ != nullptr ? clause_->descriptions : std::vector<Description>())
    found.insert(argument_types_.argument_type(description, number));
  if (found.size() > 1)
    fail(node.where, "D_ARGS_MULTI", "args[{}] may not be referenced: its type differs among the probes",
         number);
  const Checked raw = add({Kind::argument, types_["int64_t"], node.where, {}, number});
  switch (found.empty() ? ArgumentType::int64 : *found.begin()) {
    case ArgumentType::int32: return converted(raw, types_["int"]);
    case ArgumentType::string:
    case ArgumentType::lasting_string: return call(node.where, *find_subroutine("copyinstr"), {raw});
    case ArgumentType::process: return retyped(raw, types_["psinfo_t *"]);
    case ArgumentType::thread: return retyped(raw, types_["lwpsinfo_t *"]);
    default: return raw;
  }
}

const Expression* Checker::member(const Node& node) {
  Checked record = expression(node[0]);
  if (node.kind == Node::Kind::arrow) {
    if (!record->type->is(Type::Kind::pointer))
      fail(node.where, "D_OP_PTR", "operator -> must be applied to a pointer");
    for (const char* translated : {"psinfo_t", "lwpsinfo_t"}) {
      if (record->type->target != types_[translated] || record->type->target->size != 0) continue;
      if (const Subroutine* field = find_variable(fmt::format("{}.{}", translated, node.text)))
        return call(node.where, *field, {record});
      fail(node.where, "D_UNSUPPORTED", "{} of {} is not supported: it is not captured", node.text,
           translated);
    }
    record = dereference(node.where, record);
  }
  if (!record->type->is(Type::Kind::record)) {
    fail(node.where, "D_OP_SOU", "a member cannot be taken from type \"{}\", which is not a struct or union",
         record->type->name);
  }
  const auto found = std::ranges::find(record->type->members, node.text, &Member::name);
  if (found == record->type->members.end())
    fail(node.where, "D_TYPE_MEMBER", "{} is not a member of {}", node.text, record->type->name);
  return add({.kind = Kind::member,
              .type = found->type,
              .where = node.where,
              .operands = {record},
              .member = &*found});
}

const Expression* Checker::call(const Node& node) {
  const Subroutine* subroutine = find_subroutine(node.text);
  if (subroutine == nullptr) refuse_call(node);
  Operands arguments;
  for (const Node* argument : node.children) arguments.push_back(expression(*argument));
  // DTrace's `char *` arguments are strings here already.
  if (node.text == "copyinstr" && arguments.size() == 1 && arguments[0]->type->is(Type::Kind::string))
    return arguments[0];
  return call(node.where, *subroutine, std::move(arguments));
}

const Expression* Checker::call(const Location& where, const Subroutine& subroutine, Operands arguments) {
  std::string letters(subroutine.parameters);
  const size_t least = std::min(letters.find('|'), letters.size());
  letters.erase(least, 1);
  check_argument_count(where, subroutine.name, arguments.size(), least, letters.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Type* given = arguments[i]->type;
    arguments[i] = letters[i] == 's'   ? as_string(arguments[i])
                   : letters[i] == 'p' ? as_scalar(arguments[i])
                                       : converted(arguments[i], types_["long"]);
    if (arguments[i] != nullptr) continue;
    fail(where, "D_PROTO_ARG", "{}( ) argument #{} is incompatible with prototype: it is {}, not {}",
         subroutine.name, i + 1, given->name,
         letters[i] == 's'   ? "a string"
         : letters[i] == 'p' ? "an address"
                             : "an integer");
  }
  return add({.kind = Kind::call,
              .type = types_[subroutine.result],
              .where = where,
              .operands = std::move(arguments),
              .subroutine = &subroutine});
}

// Assigning to a name that is not known declares it.
const Expression* Checker::place(const Node& node, const Type* if_new) {
  const bool indexed = node.kind == Node::Kind::index;
  if (const Node& base = indexed ? node[0] : node; base.kind == Node::Kind::name && !is_known(base.text)) {
    Declared declared{base.text, if_new};
    for (const Checked key : indexed ? keys(node[1]) : Operands()) declared.keys.push_back(key->type);
    add_variable(node.where, declared);
  }
  const Checked found = expression(node);
  Checked root = found;
  while (root->kind == Kind::member || root->kind == Kind::item) root = root->operands[0];
  if (!root->is_place() || (root->kind == Kind::dereference && (*root)[0].kind == Kind::to_pointer))
    fail(node.where, "D_OP_LVAL", "only a modifiable lvalue can be assigned to");
  return found;
}

}  // namespace stratrace::d
