#include "d/reader.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <sstream>

namespace stratrace::d {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

Reader::Reader(std::vector<std::string> arguments, Options& options)
    : arguments_(std::move(arguments)), used_(arguments_.size()), options_(options) {}

const Node& Reader::read(const Source& source) {
  where = {texts_.emplace_back(source.lead), {}, 1};
  name_ = source.name;
  main_file_.reset();
  previous = open_brackets = 0;
  if (source.text.size() > kMaxScriptSize)
    fail(where, "D_TOO_LARGE", "the script is over the limit of {} MB", kMaxScriptSize >> 20);
  parse_text(*this, source.text);
  return *result;
}

void Reader::check_arguments_used() const {
  const size_t unused = std::find(used_.begin(), used_.end(), false) - used_.begin();
  if (unused != used_.size() && !options_.allow_unused_arguments) {
    fail(where, "D_MACRO_UNUSED", "extraneous argument '{}' (${} is not referenced)", arguments_[unused],
         unused + 1);
  }
}

Node* Reader::make(Node::Kind kind, std::string text, std::initializer_list<Node*> children) {
  Node* node = &nodes_.emplace_back(Node{kind, where, std::move(text)});
  for (Node* child : children) append(node, child);
  return node;
}

Node* Reader::make_at(const Node* first, Node::Kind kind, std::string text,
                      std::initializer_list<Node*> children) {
  Node* node = make(kind, std::move(text), children);
  node->where = first->where;
  return node;
}

Node* Reader::append(Node* list, Node* child) {
  list->children.push_back(child);
  if (child != nullptr) list->height = std::max(list->height, child->height + 1);
  if (list->height > kMaxNesting) fail(where, "D_TOO_DEEP", "nesting is over the limit of {}", kMaxNesting);
  return list;
}

Node* Reader::declare(Node* declaration) {
  for (const Node* specifier : (*declaration)[0].children) {
    if (specifier->kind != Node::Kind::word || specifier->text != "typedef") continue;
    for (const Node* declarator : (*declaration)[1].children) type_names_.insert(declared_name(*declarator));
  }
  return declaration;
}

Node* Reader::integer(std::string_view text) {
  const std::string_view suffix = text.substr(text.find_last_not_of("uUlL") + 1);
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const std::string_view digits = text.substr(0, text.size() - suffix.size()).substr(hexadecimal ? 2 : 0);
  const int base = hexadecimal ? 16 : text.starts_with('0') ? 8 : 10;
  Node* node = make(Node::Kind::integer);
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), node->number, base);
  if (error == std::errc::result_out_of_range)
    fail(where, "D_INT_OFLOW", "constant {} results in integer overflow", text);
  if (error != std::errc() || end != digits.end())
    fail(where, "D_INT_DIGIT", "constant {} contains one or more invalid digits", text);
  const bool is_unsigned = suffix.find_first_of("uU") != std::string_view::npos;
  const bool is_long = suffix.find_first_of("lL") != std::string_view::npos;
  // As in C, a decimal constant is unsigned only if it says so or must be.
  node->text = !is_long && !is_unsigned && node->number <= INT_MAX                   ? "int"
               : !is_long && (is_unsigned || base != 10) && node->number <= UINT_MAX ? "unsigned int"
               : !is_unsigned && node->number <= LONG_MAX                            ? "long"
                                                                                     : "unsigned long";
  return node;
}

std::string Reader::unescape(std::string_view quoted) const {
  constexpr std::string_view kLetters = "abfnrtv\\'\"?0";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"?";
  std::string_view rest = quoted.substr(1, quoted.size() - 2);
  std::string text;
  while (!rest.empty()) {
    size_t used = 2;
    if (rest[0] != '\\') {
      text += rest[0];
      used = 1;
    } else if (const bool hexadecimal = rest[1] == 'x'; hexadecimal || (rest[1] >= '0' && rest[1] < '8')) {
      const std::string_view digits = hexadecimal ? rest.substr(2, 2) : rest.substr(1, 3);
      unsigned code = 0;
      const char* end = std::from_chars(digits.begin(), digits.end(), code, hexadecimal ? 16 : 8).ptr;
      if (end == digits.begin()) fail(where, "D_STR_ESC", "\\x is not followed by a hexadecimal digit");
      text += static_cast<char>(code);
      used = end - rest.begin();
    } else if (const size_t letter = kLetters.find(rest[1]); letter < kMeanings.size()) {
      text += kMeanings[letter];
    } else if (rest.starts_with("\\\r\n")) {
      used = 3;
    } else if (rest[1] != '\n') {
      text += rest.substr(0, 2);
    }
    rest.remove_prefix(used);
  }
  return text;
}

Node* Reader::string(std::string_view quoted) { return make(Node::Kind::string, unescape(quoted)); }

Node* Reader::character(std::string_view quoted) {
  const std::string text = unescape(quoted);
  if (text.empty()) fail(where, "D_CHR_NULL", "empty character constant");
  if (text.size() > sizeof(uint64_t)) fail(where, "D_CHR_OFLOW", "character constant is too long");
  Node* node = make(Node::Kind::integer, text.size() <= sizeof(int) ? "int" : "long");
  for (const char c : text) node->number = node->number << 8 | static_cast<uint8_t>(c);
  if (text.size() == 1) node->number = int64_t{text[0]};
  return node;
}

// Nothing for an argument that was left to its default.
std::optional<std::string> Reader::macro_value(std::string_view name) {
  if (is_digit(name.front())) {
    size_t number = SIZE_MAX;
    std::from_chars(name.begin(), name.end(), number);
    if (number == 0) return name_;
    if (number > arguments_.size() && options_.default_arguments) return std::nullopt;
    if (number > arguments_.size()) fail(where, "D_MACRO_UNDEF", "macro argument ${} is not defined", name);
    used_[number - 1] = true;
    return arguments_[number - 1];
  }
  const std::pair<std::string_view, int64_t> variables[] = {
      {"egid", getegid()}, {"euid", geteuid()}, {"gid", getgid()},  {"pgid", getpgrp()}, {"pid", getpid()},
      {"ppid", getppid()}, {"projid", 0},       {"sid", getsid(0)}, {"taskid", 0},       {"uid", getuid()}};
  for (const auto& [known, value] : variables) {
    if (known == name) return std::to_string(value);
  }
  fail(where, "D_MACRO_UNDEF", "macro variable ${} is not defined", name);
}

Node* Reader::macro(std::string_view text) {
  // The target has no pid until it is launched, so this one is a variable.
  if (text == "$target") return make(Node::Kind::name, std::string(text));
  if (text == "$$target") return make(Node::Kind::call, "lltostr", {macro("$target")});
  if (text == "$0") return make(Node::Kind::string, name_);
  if (text.starts_with("$$")) return make(Node::Kind::string, macro_value(text.substr(2)).value_or(""));
  const std::string value = macro_value(text.substr(1)).value_or("0");
  const size_t sign = value.starts_with('-') || value.starts_with('+') ? 1 : 0;
  if (value.size() > sign && is_digit(value[sign]))
    return make(Node::Kind::prefix, sign != 0 ? value.substr(0, 1) : "+", {integer(value.substr(sign))});
  if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"'))
    return make(Node::Kind::string, value.substr(1, value.size() - 2));
  return make(Node::Kind::name, value);
}

Node* Reader::description(std::string_view text) {
  std::string expanded;
  for (size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
    expanded += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    const bool as_string = text.starts_with('$');
    text.remove_prefix(as_string ? 1 : 0);
    const bool numbered = !text.empty() && is_digit(text[0]);
    const std::string_view name =
        text.substr(0, text.find_first_not_of(numbered ? "0123456789" : "abcdefghijklmnopqrstuvwxyz"));
    if (name.empty()) fail(where, "D_MACRO_UNDEF", "a $ in a probe description is not followed by a macro");
    expanded += name == "target" ? "$target" : macro_value(name).value_or(as_string ? "" : "0");
    text.remove_prefix(name.size());
  }
  return make(Node::Kind::description, expanded.append(text));
}

void Reader::directive(std::string_view text) {
  std::istringstream words{std::string(text.substr(text.find('#') + 1))};
  std::string word;
  if (!(words >> word) || word == "ident" || word.starts_with('!')) return;
  if (word == "line") words >> word;
  if (is_digit(word[0])) {
    std::string file;
    std::getline(words >> std::ws, file);
    file = file.substr(0, file.rfind('"')).erase(0, 1);
    if (!main_file_) main_file_ = file;
    where.file = file == *main_file_ ? std::string_view() : texts_.emplace_back(file);
    // The end of this line is yet to be counted.
    where.line = static_cast<int>(std::min<uint64_t>(std::strtoull(word.c_str(), nullptr, 10), 1 << 30)) - 1;
    return;
  }
  std::string rest;
  std::getline(words >> std::ws, rest);
  if (word == "error") fail(where, "D_PRAGERR", "#error: {}", rest);
  if (word != "pragma")
    fail(where, "D_PRAGCTL_INVAL", "invalid control directive: #{}; -C runs the C preprocessor", word);
  pragma(rest);
}

void Reader::pragma(std::string_view text) {
  std::istringstream words{std::string(text.substr(0, std::min(text.find("/*"), text.find("//"))))};
  std::string word;
  if (!(words >> word) || word != "D") return;
  words >> word;
  if (word == "error") fail(where, "D_PRAGERR", "#pragma {}", text);
  if (word == "attributes" || word == "binding" || word == "depends_on" || word == "ident") return;
  if (word != "option") fail(where, "D_PRAGMA_INVAL", "invalid directive: #pragma {}", text);
  std::string setting;
  while (words >> word) setting += word;
  if (setting.ends_with(';')) setting.pop_back();
  if (setting.empty()) fail(where, "D_PRAGMA_MALFORM", "malformed #pragma D option <option>=<val>");
  if (const auto trouble = options_.set(setting))
    fail(where, "D_PRAGMA_OPTSET", "failed to set option '{}': {}", setting, *trouble);
}

}  // namespace stratrace::d
