// The source of events: eval_hook.cc or monitoring.cc, whichever this version of Python has.
#pragma once

#include "python/python_api.h"

namespace stratrace::python {

// False if it cannot be had.
bool start_events();
void stop_events();
// Notes it if the program has displaced the source.
void check_events();

// Arranges for catch_up() to be called soon. It is safe wherever the interpreter is stopped.
void await_safe_point();
// Arranges for the ends of a thread's open frames to be seen. The thread must be between two instructions, or
// in a call.
void watch_open_frames(PyThreadState* thread);

// The same for a greenlet that has been suspended since before the attach. It needs the GIL.
void watch_resumed_frames();

// For the source to call, with the GIL, when a thread is not in step. `entering` says that the thread's
// innermost frame is about to be reported. False if tracing has ended.
bool catch_up(bool entering);

}  // namespace stratrace::python
