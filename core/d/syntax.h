// The syntax tree, as the parser leaves it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "d/diagnostic.h"

namespace stratrace::d {

// The passes recurse over the tree, so its height is bounded.
inline constexpr uint32_t kMaxNesting = 500;

struct Node {
  // Each comment lists the children. One in brackets may be null.
  enum class Kind : uint8_t {
    list,
    clause,       // descriptions, [predicate], [statements]
    description,  // `text`
    branch,       // condition, statement, [statement]
    declaration,  // specifiers, declarators. Also a member, a parameter or a type's name.
    inlined,      // declaration, value
    provider,     // probes
    probe,        // parameters

    word,         // A keyword among specifiers.
    type_name,    //
    record,       // [members]. `text` is "struct TAG" or "union TAG".
    enumeration,  // [enumerators]
    enumerator,   // [value]
    declared,     // The name at the heart of a declarator; empty if there is none.
    pointer_to,   // declarator
    array_of,     // declarator, list of a size or of key types
    function_of,  // declarator
    bit_field,    // declarator, width

    integer,      // `number`; `text` is its type.
    string,       //
    name,         // `text` includes any "self->" or "this->".
    aggregation,  // `text` includes the "@".
    call,         // arguments...
    index,        // array, keys
    dot,          // record
    arrow,        // pointer
    prefix,       // operand. For these four, `text` is the operator.
    postfix,      // operand
    binary,       // left, right
    assignment,   // left, right
    conditional,  // condition, then, else
    cast,         // declaration, operand
    size_of,      // declaration or operand
    offset_of,    // declaration
  };

  Kind kind;
  Location where;
  std::string text;
  uint64_t number = 0;
  std::vector<Node*> children;
  uint32_t height = 1;

  [[nodiscard]] const Node& operator[](size_t index) const { return *children[index]; }
  [[nodiscard]] bool has(size_t index) const { return children[index] != nullptr; }
};

// The name that a declarator declares.
inline const std::string& declared_name(const Node& declarator) {
  return declarator.kind == Node::Kind::declared ? declarator.text : declared_name(declarator[0]);
}

}  // namespace stratrace::d
