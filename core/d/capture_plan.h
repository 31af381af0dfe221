// The capture plan: what a clause needs from the moment at which its probe fires.
//
// A clause runs later, in the tracer, so the memory that it will copy has to be worked out beforehand. What
// is captured is then looked up by its real address. A plan that guesses wrongly therefore gives a fault, and
// never a wrong value.
#pragma once

#include "d/compiler.h"
#include "wire/copy_rule.h"

namespace stratrace::d {

struct Demands {
  uint32_t arguments = 0;  // A bit for each that is read.
  uint32_t needs = 0;      // See Need.
  // A rule that starts from an earlier copy names it by its place here.
  std::vector<wire::CopyRule> copies;
  Location copied_at;
  Location argument_read_at;
};

// For one of a clause's descriptions. Throws CompileError if a copy cannot be arranged.
Demands plan_captures(const Program& program, const Clause& clause, const Description& description,
                      const ArgumentTypes& argument_types);

}  // namespace stratrace::d
