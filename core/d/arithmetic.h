// Integer operations, as both the checker and the machine do them. A value of any type is held in 64 bits,
// extended as its type's sign says.
#pragma once

#include <cstdint>

namespace stratrace::d {

// The machine's opcodes begin with these.
// clang-format off
#define STRATRACE_D_OPERATIONS(X)                                                                        \
  X(add) X(subtract) X(multiply) X(divide) X(divide_unsigned) X(remainder) X(remainder_unsigned)         \
  X(bit_and) X(bit_or) X(bit_xor) X(shift_left) X(shift_right) X(shift_right_unsigned)                   \
  X(equal) X(unequal) X(less) X(less_unsigned) X(at_most) X(at_most_unsigned)                            \
  X(greater) X(greater_unsigned) X(at_least) X(at_least_unsigned) X(narrow) X(narrow_unsigned)
// clang-format on

#define STRATRACE_D_ENUMERATOR(name) name,

// The unsigned form of each follows the signed one. `narrow` keeps as many bits as its right operand says.
enum class Operation : uint8_t { STRATRACE_D_OPERATIONS(STRATRACE_D_ENUMERATOR) };

constexpr bool divides(Operation operation) {
  return operation >= Operation::divide && operation <= Operation::remainder_unsigned;
}

// A divisor must not be 0.
[[gnu::always_inline]] constexpr uint64_t calculate(Operation operation, uint64_t a, uint64_t b) {
  const auto left = static_cast<int64_t>(a);
  const auto right = static_cast<int64_t>(b);
  switch (operation) {
    case Operation::add: return a + b;
    case Operation::subtract: return a - b;
    case Operation::multiply: return a * b;
    case Operation::divide: return right == -1 ? -a : left / right;
    case Operation::divide_unsigned: return a / b;
    case Operation::remainder: return right == -1 ? 0 : left % right;
    case Operation::remainder_unsigned: return a % b;
    case Operation::bit_and: return a & b;
    case Operation::bit_or: return a | b;
    case Operation::bit_xor: return a ^ b;
    case Operation::shift_left: return a << b % 64;
    case Operation::shift_right: return left >> b % 64;
    case Operation::shift_right_unsigned: return a >> b % 64;
    case Operation::equal: return a == b ? 1 : 0;
    case Operation::unequal: return a != b ? 1 : 0;
    case Operation::less: return left < right ? 1 : 0;
    case Operation::less_unsigned: return a < b ? 1 : 0;
    case Operation::at_most: return left <= right ? 1 : 0;
    case Operation::at_most_unsigned: return a <= b ? 1 : 0;
    case Operation::greater: return left > right ? 1 : 0;
    case Operation::greater_unsigned: return a > b ? 1 : 0;
    case Operation::at_least: return left >= right ? 1 : 0;
    case Operation::at_least_unsigned: return a >= b ? 1 : 0;
    case Operation::narrow: return static_cast<int64_t>(a << (64 - b)) >> (64 - b);
    case Operation::narrow_unsigned: return a << (64 - b) >> (64 - b);
  }
  return 0;
}

}  // namespace stratrace::d
