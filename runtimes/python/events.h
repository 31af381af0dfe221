// The source of events: eval_hook.cc or monitoring.cc, whichever this version of Python has.
#pragma once

namespace stratrace::python {

// False if it cannot be had.
bool start_events();
// Notes it if the program has displaced the source.
void check_events();

}  // namespace stratrace::python
