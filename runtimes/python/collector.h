// Garbage collection as spans.
//
// The interpreter calls the functions in one list around each collection, and the gc module shows that list
// as gc.callbacks. The adapter gives the interpreter a list of its own, whose one function calls the
// program's. So the program can neither see it nor remove it.
#pragma once

namespace stratrace::python {

void trace_garbage_collection();
// A new interpreter is about to start.
void forget_collector();

// The gc module takes the interpreter's list as it is imported, so for that while the real one is put back.
void show_real_callbacks();
void hide_real_callbacks();

}  // namespace stratrace::python
