#include "patcher/operands.h"

#include <algorithm>
#include <charconv>

#include "support/text.h"

namespace stratrace::patcher {
namespace {

// In the order that wire/usdt.h numbers them. Each has its 8, 4, 2 and 1 low bytes, and then its second byte.
constexpr std::string_view kRegisters[][5] = {
    {"rax", "eax", "ax", "al", "ah"}, {"rcx", "ecx", "cx", "cl", "ch"}, {"rdx", "edx", "dx", "dl", "dh"},
    {"rsi", "esi", "si", "sil"},      {"rdi", "edi", "di", "dil"},      {"r8", "r8d", "r8w", "r8b"},
    {"r9", "r9d", "r9w", "r9b"},      {"r10", "r10d", "r10w", "r10b"},  {"r11", "r11d", "r11w", "r11b"},
    {"rbx", "ebx", "bx", "bl", "bh"}, {"rbp", "ebp", "bp", "bpl"},      {"r12", "r12d", "r12w", "r12b"},
    {"r13", "r13d", "r13w", "r13b"},  {"r14", "r14d", "r14w", "r14b"},  {"r15", "r15d", "r15w", "r15b"},
    {"rsp", "esp", "sp", "spl"}};

struct Register {
  uint8_t number;
  uint8_t size;
  uint8_t shift;
};

bool take(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

std::optional<Register> register_named(std::string_view name) {
  if (!take(name, '%') || name.empty()) return std::nullopt;
  for (const auto& names : kRegisters) {
    const size_t part = std::find(std::begin(names), std::end(names), name) - std::begin(names);
    if (part == std::size(names)) continue;
    return Register{static_cast<uint8_t>(&names - kRegisters), static_cast<uint8_t>(std::max(8 >> part, 1)),
                    static_cast<uint8_t>(part == 4 ? 8 : 0)};
  }
  return std::nullopt;
}

std::optional<uint64_t> number_in(std::string_view text) {
  const int base = text.starts_with("0x") ? 16 : text.starts_with('0') ? 8 : 10;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin() + (base == 16 ? 2 : 0), text.end(), number, base);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// A sum of numbers and symbols.
std::optional<uint64_t> evaluate(std::string_view text, const SymbolFinder& find_symbol) {
  uint64_t sum = 0;
  while (!text.empty()) {
    const bool negative = take(text, '-');
    take(text, '+');
    const std::string_view term = text.substr(0, text.find_first_of("+-"));
    text.remove_prefix(term.size());
    if (term.empty()) return std::nullopt;
    const std::optional<uint64_t> value =
        term[0] >= '0' && term[0] <= '9' ? number_in(term) : find_symbol(term);
    if (!value) return std::nullopt;
    sum += negative ? -*value : *value;
  }
  return sum;
}

// `base,index,scale`, any of which may be left out.
bool parse_address(std::string_view text, usdt_operand& operand) {
  std::vector<std::string_view> parts = split(text, ',');
  if (parts.size() > 3) return false;
  parts.resize(3);
  for (const auto& [name, number] : {std::pair(parts[0], &operand.base), {parts[1], &operand.index}}) {
    if (name.empty()) continue;
    const std::optional<Register> named = register_named(name);
    if (!named || named->size != 8) return false;
    *number = named->number;
  }
  const uint64_t scale = parts[2].empty() ? 1 : number_in(parts[2]).value_or(0);
  operand.scale = scale;
  return scale >= 1 && scale <= 8;
}

bool parse_size(std::string_view text, usdt_operand& operand) {
  operand.is_signed = take(text, '-') ? 1 : 0;
  if (text.ends_with('f')) {  // Floating point, whose bits are reported.
    text.remove_suffix(1);
    operand.is_signed = 0;
  }
  if (text != "1" && text != "2" && text != "4" && text != "8") return false;
  operand.size = text[0] - '0';
  return true;
}

usdt_form parse_place(std::string_view text, uint64_t site, const SymbolFinder& find_symbol,
                      usdt_operand& operand) {
  if (text.starts_with('%')) {
    const std::optional<Register> named = register_named(text);
    if (!named) return USDT_UNKNOWN;
    operand.base = named->number;
    operand.shift = named->shift;
    operand.size = std::min(operand.size, named->size);
    return USDT_VALUE;
  }
  // An absolute symbol occurs only in code that is loaded where it was linked.
  const bool immediate = take(text, '$');
  const size_t open = std::min(text.find('('), text.size());
  const std::optional<uint64_t> displacement = evaluate(text.substr(0, open), find_symbol);
  if (!displacement || text.empty()) return USDT_UNKNOWN;
  operand.displacement = static_cast<int64_t>(*displacement);
  text.remove_prefix(open);
  if (text.empty()) return immediate ? USDT_VALUE : USDT_MEMORY;
  if (text == "(%rip)") {
    operand.base = USDT_SITE_ADDRESS;
    operand.displacement = static_cast<int64_t>(*displacement - site);
    return USDT_MEMORY;
  }
  return text.ends_with(')') && parse_address(text.substr(1, text.size() - 2), operand) ? USDT_MEMORY
                                                                                        : USDT_UNKNOWN;
}

}  // namespace

std::vector<usdt_operand> parse_operands(std::string_view text, uint64_t site,
                                         const SymbolFinder& find_symbol) {
  std::vector<usdt_operand> operands;
  for (std::string_view word : split(text, ' ')) {
    if (word.empty()) continue;
    usdt_operand& operand = operands.emplace_back(
        usdt_operand{.base = USDT_NO_REGISTER, .index = USDT_NO_REGISTER, .scale = 1, .size = 8});
    if (const size_t at = word.find('@'); at != std::string_view::npos) {
      if (!parse_size(word.substr(0, at), operand)) continue;
      word.remove_prefix(at + 1);
    }
    operand.form = parse_place(word, site, find_symbol, operand);
  }
  return operands;
}

}  // namespace stratrace::patcher
