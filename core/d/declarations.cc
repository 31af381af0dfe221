// The checker's handling of declarations.
#include <algorithm>

#include "d/checker.h"

namespace stratrace::d {
namespace {

constexpr uint64_t kMaxStorage = 64 << 20;

uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

size_t count_word(const Node& specifiers, std::string_view word) {
  return std::count_if(specifiers.children.begin(), specifiers.children.end(), [&](const Node* node) {
    return node->kind == Node::Kind::word && node->text == word;
  });
}

std::string spelling_of(const Node& parameter) {
  std::string text;
  for (const Node* specifier : parameter[0].children) text += (text.empty() ? "" : " ") + specifier->text;
  for (const Node* part = &parameter[1][0]; part->kind != Node::Kind::declared; part = &(*part)[0]) {
    if (part->kind == Node::Kind::function_of) return "void *";
    text += text.ends_with('*') ? "*" : " *";
  }
  return text;
}

ProviderDefinition provider_of(const Node& node) {
  ProviderDefinition provider{node.text, {}, node.where};
  for (const Node* probe : node[0].children) {
    auto& parameters =
        provider.probes.emplace_back(ProviderDefinition::Probe{probe->text, {}, probe->where}).parameters;
    for (const Node* parameter : (*probe)[0].children) parameters.push_back(spelling_of(*parameter));
    if (parameters == std::vector<std::string>{"void"}) parameters.clear();
  }
  return provider;
}

}  // namespace

void Checker::declare(const Node& item) {
  if (item.kind == Node::Kind::provider) return program_.provider_definitions.push_back(provider_of(item));
  if (item.kind == Node::Kind::inlined) return define(item.where, {single(item[0]), &item[1]});
  if (item.kind != Node::Kind::declaration) return;
  const Node& specifiers = item[0];
  const Type* base = base_type(specifiers);
  if (item[1].children.empty() && !base->is(Type::Kind::record) &&
      specifiers.children.back()->kind != Node::Kind::enumeration) {
    fail(item.where, "D_DECL_USELESS", "useless declaration");
  }
  for (const Node* declarator : item[1].children) {
    const Declared declared = apply(*declarator, base);
    if (count_word(specifiers, "typedef") != 0) {
      const Type* old = types_.find(declared.name);
      const bool replaceable = built_in_types_.erase(declared.name) != 0 || !item.where.file.empty();
      if (old != nullptr && old != declared.type && !replaceable)
        fail(item.where, "D_DECL_IDRED", "typedef redeclared: {}", declared.name);
      types_.add_name(declared.name, declared.type);
      if (in_prelude_) built_in_types_.insert(declared.name);
    } else if (count_word(specifiers, "extern") == 0 && !declared.type->is(Type::Kind::function)) {
      declare_variable(item.where, declared,
                       count_word(specifiers, "self") != 0   ? "self->"
                       : count_word(specifiers, "this") != 0 ? "this->"
                                                             : "");
    }
  }
}

void Checker::declare_variable(const Location& where, const Declared& declared, const std::string& scope) {
  const std::string name = scope + declared.name;
  if (const auto old = variables_.find(name); old != variables_.end()) {
    if (old->second->type == declared.type && old->second->keys == declared.keys) return;
    fail(where, "D_DECL_IDRED", "identifier redeclared: {}; it was of type {}", name,
         old->second->type->name);
  }
  if (is_known(name)) fail(where, "D_DECL_IDRED", "identifier redeclared: {}", name);
  add_variable(where, {name, declared.type, declared.keys});
}

Variable& Checker::add_variable(const Location& where, const Declared& declared) {
  const Variable::Scope scope = declared.name.starts_with("self->")   ? Variable::Scope::self
                                : declared.name.starts_with("this->") ? Variable::Scope::clause
                                                                      : Variable::Scope::global;
  if (declared.type->size == 0) {
    fail(where, declared.type->is(Type::Kind::none) ? "D_DECL_VOIDOBJ" : "D_DECL_INCOMPLETE",
         "{} cannot be of type {}", declared.name, declared.type->name);
  }
  if (scope == Variable::Scope::clause && !declared.keys.empty())
    fail(where, "D_DECL_LOCASSC", "associative arrays may not be declared as local variables: {}",
         declared.name);
  storage_ += declared.type->size;
  if (storage_ > kMaxStorage)
    fail(where, "D_TOO_LARGE", "the variables are over the limit of {} MB in all", kMaxStorage >> 20);
  Variable& variable = program_.variables.emplace_back(Variable{
      declared.name, scope, declared.type, declared.keys, static_cast<uint32_t>(program_.variables.size())});
  variables_[declared.name] = &variable;
  return variable;
}

void Checker::define(const Location& where, Definition definition) {
  const std::string name = definition.declared.name;
  const auto old = definitions_.find(name);
  if (name.empty()) fail(where, "D_DECL_USELESS", "an inline needs a name");
  if (is_known(name) && (old == definitions_.end() || !old->second.built_in))
    fail(where, "D_DECL_IDRED", "identifier redefined: {}", name);
  definition.built_in = in_prelude_;
  definitions_[name] = std::move(definition);
}

const Type* Checker::base_type(const Node& specifiers) {
  std::vector<const Type*> found;
  for (const Node* node : specifiers.children) {
    if (node->kind == Node::Kind::record) found.push_back(record_type(*node));
    if (node->kind == Node::Kind::enumeration) found.push_back(enumeration_type(*node));
    if (node->kind == Node::Kind::type_name) found.push_back(types_.find(node->text));
  }
  const auto count = [&](std::string_view word) { return count_word(specifiers, word); };
  for (const char* word : {"void", "string", "float", "double"})
    found.insert(found.end(), count(word), types_[word]);
  const size_t longs = count("long");
  const size_t sizes = count("char") + count("short") + (longs != 0 ? 1 : 0);
  const size_t signs = count("signed") + count("unsigned");
  if (found.size() == 1 && count("double") == 1 && longs == 1) return types_["long double"];
  if (found.size() == 1 && found[0] != nullptr && sizes + signs + count("int") == 0) return found[0];
  if (!found.empty() || sizes > 1 || signs > 1 || longs > 2 || count("int") + count("char") > 1)
    fail(specifiers.where, "D_DECL_COMBO", "invalid type combination");
  const char* size = count("char") != 0    ? "char"
                     : count("short") != 0 ? "short"
                     : longs == 2          ? "long long"
                     : longs == 1          ? "long"
                                           : "int";
  return types_[std::string(count("unsigned") != 0 ? "unsigned " : "") + size];
}

const Type* Checker::record_type(const Node& node) {
  if (!node.has(0)) return types_.record(node.text);
  Type laid_out{Type::Kind::record, node.text};
  const bool is_union = node.text.starts_with("union");
  uint64_t end = 0;  // In bits.
  const auto add_member = [&](const Location& where, const std::string& name, const Type* type,
                              std::optional<uint64_t> bits) {
    if (type->size == 0 && !type->is(Type::Kind::array))
      fail(where, "D_DECL_INCOMPLETE", "incomplete struct/union/enum {}: {}", type->name, name);
    const uint64_t unit = type->size * 8;
    uint64_t start = is_union ? 0 : end;
    if (!bits || *bits == 0 || start % unit + *bits > unit) start = round_up(start, type->alignment * 8);
    const uint64_t first_bit = bits ? start % unit : 0;
    const Member added{name, type, (start - first_bit) / 8, static_cast<uint32_t>(first_bit),
                       static_cast<uint32_t>(bits.value_or(0))};
    // The members of a struct that has no name belong to the one that holds it.
    for (Member inner : name.empty() ? type->members : std::vector{added}) {
      inner.offset += name.empty() ? added.offset : 0;
      if (std::ranges::contains(laid_out.members, inner.name, &Member::name))
        fail(where, "D_DECL_IDRED", "member redeclared: {}", inner.name);
      laid_out.members.push_back(inner);
    }
    end = std::max(end, start + bits.value_or(unit));
    laid_out.alignment = std::max(laid_out.alignment, type->alignment);
    if (end / 8 > kMaxTypeSize || laid_out.members.size() > 1024)
      fail(where, "D_TOO_LARGE", "{} is over the limit of 1 MB or 1024 members", node.text);
  };
  for (const Node* declaration : node[0].children) {
    const Type* base = base_type((*declaration)[0]);
    if ((*declaration)[1].children.empty()) add_member(declaration->where, "", base, {});
    for (const Node* field : (*declaration)[1].children) {
      const bool has_bits = field->kind == Node::Kind::bit_field;
      const Declared declared = apply(has_bits ? (*field)[0] : *field, base);
      if (!declared.keys.empty())
        fail(field->where, "D_DECL_DYNOBJ", "a member cannot be an associative array");
      std::optional<uint64_t> bits;
      if (has_bits) bits = constant_of((*field)[1], "D_DECL_BFCONST", "the size of a bit-field");
      if (bits && (!declared.type->is(Type::Kind::integer) || *bits > declared.type->size * 8))
        fail(field->where, "D_DECL_BFSIZE", "bit-field too big for type: {}", declared.name);
      add_member(field->where, declared.name, declared.type, bits);
    }
  }
  laid_out.size = round_up(round_up(end, 8) / 8, laid_out.alignment);
  if (built_in_types_.erase(node.text) != 0) types_.forget(node.text);
  if (in_prelude_) built_in_types_.insert(node.text);
  Type* record = types_.record(node.text);
  if (record->size != 0) fail(node.where, "D_DECL_TYPERED", "type redeclared: {}", node.text);
  *record = std::move(laid_out);
  return record;
}

const Type* Checker::enumeration_type(const Node& node) {
  int64_t next = 0;
  for (const Node* item : node.has(0) ? node[0].children : std::vector<Node*>()) {
    if (item->has(0)) next = constant_of((*item)[0], "D_DECL_ENCONST", "an enumerator's value");
    if (next < INT32_MIN || next > (item->where.file.empty() ? INT32_MAX : int64_t{UINT32_MAX}))
      fail(item->where, "D_DECL_ENOFLOW", "enumerator '{}' value exceeds INT_MAX ({})", item->text,
           INT32_MAX);
    define(item->where, {{item->text}, nullptr, constant(item->where, next++)});
  }
  return types_["int"];
}

Checker::Declared Checker::apply(const Node& declarator, const Type* type) {
  switch (declarator.kind) {
    case Node::Kind::declared: return {declarator.text, type};
    case Node::Kind::pointer_to: return apply(declarator[0], types_.pointer_to(type));
    case Node::Kind::function_of: return apply(declarator[0], types_["function"]);
    case Node::Kind::array_of: break;
    default: fail(declarator.where, "D_SYNTAX", "a bit-field must be a member of a struct or union");
  }
  const Node& bounds = declarator[1];
  if (bounds.children.empty()) return apply(declarator[0], types_.array_of(type, 0));
  if (bounds[0].kind != Node::Kind::declaration) {
    const int64_t count = constant_of(bounds[0], "D_DECL_ARRSUB", "an array's size");
    if (count < 0) fail(bounds.where, "D_DECL_ARRSUB", "an array's size cannot be negative");
    if (type->size == 0) fail(bounds.where, "D_DECL_INCOMPLETE", "there can be no array of {}", type->name);
    if (static_cast<uint64_t>(count) > kMaxTypeSize / type->size)
      fail(bounds.where, "D_DECL_ARRBIG", "the array is over the limit of {} MB", kMaxTypeSize >> 20);
    return apply(declarator[0], types_.array_of(type, count));
  }
  if (declarator[0].kind != Node::Kind::declared)
    fail(bounds.where, "D_DECL_DYNOBJ", "an associative array cannot be part of another type");
  Declared declared{declarator[0].text, type};
  for (const Node* parameter : bounds.children) {
    const Declared key = single(*parameter);
    if (!key.type->is_scalar() && !key.type->is_text())
      fail(parameter->where, "D_KEY_TYPE", "{} may not be used as a key", key.type->name);
    declared.keys.push_back(key.type);
    declared.key_names.push_back(key.name);
  }
  return declared;
}

}  // namespace stratrace::d
