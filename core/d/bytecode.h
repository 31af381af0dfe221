// The machine's code. It works on one file of 64-bit registers, which holds the constants, the global and
// `this->` variables and the temporaries alike, so most operands need no instruction to fetch them.
//
// A "reference" is a host address. Only the generator's own instructions make one, and no script can see it.
#pragma once

#include "d/program.h"

namespace stratrace::d {

// In the comments, `to`, `a` and `b` are registers unless they are said to be something else.
enum class Opcode : uint8_t {
  STRATRACE_D_OPERATIONS(STRATRACE_D_ENUMERATOR)  // to = a OPERATION b
  move,                                           // to = a
  jump,                                           // to the instruction `to`
  jump_if_zero,                                   // likewise, if a is 0
  jump_unless_equal,                              // likewise, if a differs from b
  stop,

  argument,  // to = the probe's argument number `a`
  timestamp,
  call,             // to = what call number `a` gives
  load_self,        // to = the lane's cell number `a`
  store_self,       // the lane's cell number `a` = b
  refer_static,     // to = a reference to register a
  refer_self,       // to = a reference to the lane's cell number `a`; `b` is 1 for writing
  refer_element,    // to = a reference to the row that lookup number `a` finds; `b` is 1 for writing
  erase_element,    // removes that row
  refer_pointer,    // to = a reference to the `b` bytes at the D pointer a
  refer_to_write,   // likewise, for overwriting them
  check_index,      // faults unless a is less than the number `b`
  load,             // to = the `b` bytes at the reference a
  store,            // the `b` bytes at the reference to = a
  copy_bytes,       // `b` bytes at the reference to = those at the reference a
  load_string,      // to = a copy of the text at the reference a, which has `b` bytes at most
  store_string,     // `b` bytes at the reference to = the string a
  string_at,        // to = the string at the D pointer a
  pointer_to,       // to = a D pointer to a copy of the string a
  compare_strings,  // to = how a compares with b
  aggregate,        // adds the value `to`, `b` times, to the row that lookup number `a` finds
  act,              // carries out action number `a`
};

struct Instruction {
  Opcode opcode;
  uint32_t to = 0;
  uint32_t a = 0;
  uint32_t b = 0;
};

struct Bytecode {
  struct Call {
    const Subroutine* subroutine;
    std::vector<uint32_t> operands;
  };

  struct Lookup {
    uint32_t table;  // The index of a variable, or of an aggregation.
    const Aggregator* aggregator;
    bool by_lane;
    std::vector<std::pair<uint32_t, bool>> keys;  // A register, and whether it holds text.
  };

  struct Action {
    const Statement* statement;
    std::vector<uint32_t> operands;
  };

  // Where each statement's code starts, for reporting faults. Number 0 is the predicate.
  struct Landmark {
    uint32_t instruction;
    uint32_t action;
  };

  std::vector<Instruction> instructions;
  std::vector<uint32_t> clauses;    // The first instruction of each.
  std::vector<uint64_t> registers;  // As they start.
  size_t lane_cells = 0;
  std::vector<uint32_t> clause_locals;  // The registers that are zeroed as a probe fires.
  std::deque<std::string> strings;
  std::vector<Call> calls;
  std::vector<Lookup> lookups;
  std::vector<Action> actions;
  std::vector<Landmark> landmarks;
};

inline size_t cells_of(const Type& type) { return (type.size + sizeof(uint64_t) - 1) / sizeof(uint64_t); }

// The result refers to `program`.
void generate(const Program& program, Bytecode& code);

}  // namespace stratrace::d
