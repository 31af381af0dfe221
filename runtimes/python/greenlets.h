// A lane for each greenlet.
//
// greenlet calls one trace function for each thread, right after a switch. The adapter takes that place, and
// keeps the program's own trace function, if it sets one, to call in turn.
#pragma once

#include "python/python_api.h"

namespace stratrace::python {

inline PyObject* greenlet_module;  // Null until it is imported.
inline __thread PyObject* greenlet_module_followed;

// Call after each import.
void look_for_greenlets();
void follow_greenlets();
// A new tracer knows none of their frames.
void forget_greenlets();

inline void watch_for_greenlets() {
  if (greenlet_module_followed != greenlet_module) [[unlikely]]
    follow_greenlets();
}

}  // namespace stratrace::python
