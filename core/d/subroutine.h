// D's built-in variables and subroutines. Each is one row of a table, which both the checker and the machine
// read.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace stratrace::d {

class Machine;

// What must be captured for a row to be right.
enum Need : uint32_t {
  kCpu = 1,
  kCpuTime = 2,
  kIdentity = 4,
  kErrno = 8,
  kTarget = 16,
  kUserStack = 32,
  kKernelStack = 64,
  kScriptFrames = 128,
  kSymbols = 256,  // The names of the target's addresses.
};

class Arguments {
 public:
  Arguments(const uint64_t* registers, std::span<const uint32_t> operands)
      : registers_(registers), operands_(operands) {}

  [[nodiscard]] size_t size() const { return operands_.size(); }
  uint64_t operator[](size_t index) const { return registers_[operands_[index]]; }
  [[nodiscard]] int64_t integer(size_t index, int64_t otherwise = 0) const {
    return index < size() ? static_cast<int64_t>((*this)[index]) : otherwise;
  }
  [[nodiscard]] std::string_view text(size_t index) const {
    return reinterpret_cast<const char*>((*this)[index]);
  }

 private:
  const uint64_t* registers_;
  std::span<const uint32_t> operands_;
};

struct Subroutine {
  std::string_view name;
  std::string_view result;  // A type's name.
  // A letter for each: `i` an integer, `s` a string, `p` a pointer or an address. Those after `|` are
  // optional.
  std::string_view parameters;
  // Text is returned by Memory::keep().
  uint64_t (*run)(Machine& machine, const Arguments& arguments);
  uint32_t needs = 0;
};

// Each gives null if there is none of that name. A member of psinfo_t is a variable named "psinfo_t.MEMBER".
const Subroutine* find_variable(std::string_view name);
const Subroutine* find_subroutine(std::string_view name);

std::span<const Subroutine> thread_variables();
std::span<const Subroutine> memory_subroutines();
std::span<const Subroutine> string_subroutines();
std::span<const Subroutine> stack_subroutines();
std::span<const Subroutine> stack_variables();

}  // namespace stratrace::d
