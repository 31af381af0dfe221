#include "d/types.h"

#include <fmt/core.h>

namespace stratrace::d {

Types::Types(uint64_t string_size) {
  const auto add = [&](Type type) {
    const Type& added = all_.emplace_back(std::move(type));
    named_[added.name] = &added;
  };
  for (const auto& [name, size] :
       {std::pair("char", 1UL), {"short", 2}, {"int", 4}, {"long", 8}, {"long long", 8}}) {
    add({Type::Kind::integer, name, size, size, true});
    add({Type::Kind::integer, std::string("unsigned ") + name, size, size, false});
  }
  for (const auto& [name, size] : {std::pair("float", 4UL), {"double", 8}, {"long double", 16}})
    add({Type::Kind::floating, name, size, size});
  add({Type::Kind::none, "void"});
  add({Type::Kind::function, "function"});
  add({Type::Kind::string, "string", string_size});
  add({Type::Kind::stack, "stack"});
  add({Type::Kind::symbol, "symbol"});
}

const Type* Types::find(std::string_view name) const {
  const auto found = named_.find(name);
  return found == named_.end() ? nullptr : found->second;
}

const Type* Types::operator[](std::string_view name) {
  return name.ends_with(" *") ? pointer_to((*this)[name.substr(0, name.size() - 2)]) : find(name);
}

const Type* Types::pointer_to(const Type* target) {
  const Type*& known = pointers_[target];
  if (known == nullptr)
    known = &all_.emplace_back(
        Type{Type::Kind::pointer, fmt::format("{:.200} *", target->name), 8, 8, false, target});
  return known;
}

const Type* Types::array_of(const Type* element, uint64_t count) {
  const Type*& known = arrays_[{element, count}];
  if (known == nullptr) {
    known = &all_.emplace_back(Type{Type::Kind::array, fmt::format("{:.200} [{}]", element->name, count),
                                    element->size * count, element->alignment, false, element});
  }
  return known;
}

Type* Types::record(const std::string& name) {
  Type*& known = records_[name];
  if (known == nullptr || !name.contains(' ')) known = &all_.emplace_back(Type{Type::Kind::record, name});
  return known;
}

const Type* Types::common(const Type* left, const Type* right) {
  left = promoted(left);
  right = promoted(right);
  if (left->size != right->size) return left->size > right->size ? left : right;
  return left->is_signed ? right : left;
}

}  // namespace stratrace::d
