// Judging from their stacks whether held threads are somewhere that attaching can do no harm.
#pragma once

#include "attach/survey.h"

namespace stratrace::attach {

// One for each thread of a Pause, in order.
using Stacks = std::vector<Survey::Stack>;

// The thread that can best call dlopen: one that holds none of its locks, unless it may take them again.
// Throws BadMoment if there is none.
HeldThread& pick_loading_thread(const Survey& survey, Pause& pause, const Stacks& stacks);

// Throws BadMoment unless every module is ready to be patched, and every thread can run an errand.
void check_ready_for_session(const Survey& survey, const Pause& pause, const Stacks& stacks);

}  // namespace stratrace::attach
