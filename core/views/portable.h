// What is left of an event for a trace that is to be compared with one from another run or host: no times,
// ids or addresses.
#pragma once

#include "views/values.h"

namespace stratrace::views {

// The marks that come and go by chance.
inline constexpr const char* kChanceMarks[] = {"asleep", "preempted", "waiting for the tracer",
                                               "major fault"};

// A system call's arguments, with `_` for each that may differ by chance.
std::vector<Value> portable_arguments(const stitch::Event& entry);
// As text_of() gives it, for a system call that failed or whose result is a descriptor or a size.
std::string portable_result(const stitch::Event& end);
std::string portable_mark(const stitch::Event& mark);

}  // namespace stratrace::views
