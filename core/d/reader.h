// Text into a syntax tree: what the lexer and the parser share.
#pragma once

#include <deque>
#include <set>

#include "d/options.h"
#include "d/syntax.h"

namespace stratrace::d {

inline constexpr size_t kMaxScriptSize = 4 << 20;

// A script, or the argument of -n or one of its kin.
struct Source {
  std::string lead;  // See Location.
  std::string text;
  // How many fields its descriptions may have: 1 for -P, 2 for -m, 3 for -f, and otherwise 4.
  size_t fields = 4;
  std::string name;  // $0
};

class Reader {
 public:
  // `arguments` are $1 and so on. Pragmas change `options`.
  Reader(std::vector<std::string> arguments, Options& options);

  // A list of clauses and declarations, which lasts as long as the reader.
  const Node& read(const Source& source);
  // Throws Error if there is a macro argument that no source has used.
  void check_arguments_used() const;

  // The rest is for lexer.l and parser.y.

  Node* make(Node::Kind kind, std::string text = {}, std::initializer_list<Node*> children = {});
  // At the place of `first`.
  Node* make_at(const Node* first, Node::Kind kind, std::string text, std::initializer_list<Node*> children);
  Node* append(Node* list, Node* child);
  Node* declare(Node* declaration);

  Node* integer(std::string_view text);
  Node* string(std::string_view quoted);
  Node* character(std::string_view quoted);
  // A number, a string or a name.
  Node* macro(std::string_view text);
  Node* description(std::string_view text);
  void directive(std::string_view text);
  [[nodiscard]] bool is_type_name(std::string_view name) const { return type_names_.contains(name); }

  Location where;
  Node* result = nullptr;
  std::string_view token;  // The last one read.
  int previous = 0;        // The last token's kind, passing over qualifiers.
  int open_brackets = 0;
  bool in_provider = false;

 private:
  std::optional<std::string> macro_value(std::string_view name);
  std::string unescape(std::string_view quoted) const;
  void pragma(std::string_view text);

  std::vector<std::string> arguments_;
  std::vector<bool> used_;
  Options& options_;
  std::string name_;
  std::deque<Node> nodes_;
  std::deque<std::string> texts_;  // That locations refer to.
  std::optional<std::string> main_file_;
  std::set<std::string, std::less<>> type_names_;
};

// Defined in lexer.l.
void parse_text(Reader& reader, std::string_view text);

}  // namespace stratrace::d
