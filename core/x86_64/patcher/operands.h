// The operands in a USDT note, which are in the assembler's syntax: `-4@%eax 8@16(%rbx,%rcx,8)
// 4@counter(%rip)`.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "wire/usdt.h"

namespace stratrace::patcher {

// A symbol's address as linked.
using SymbolFinder = std::function<std::optional<uint64_t>(std::string_view name)>;

// One that cannot be read, such as a vector register or a symbol that was stripped, has the form
// USDT_UNKNOWN.
std::vector<usdt_operand> parse_operands(std::string_view text, uint64_t site,
                                         const SymbolFinder& find_symbol);

}  // namespace stratrace::patcher
