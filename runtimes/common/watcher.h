// The thread that notices tracers coming and going. Raising a semaphore wakes nothing, and an idle hook would
// slow Python and Ruby far more than polling does.
#pragma once

#include <cstdint>

namespace stratrace::call_probes {

// Each language that has a watcher defines these two.
// A bit for each probe that someone listens to.
uint32_t listeners();
// Runs on the watcher's thread, and has the interpreter call follow_listeners() soon. It is repeated until
// then.
void ask_interpreter();

// With the interpreter's lock held: begins a new session if the listeners have changed, and says whether it
// has.
bool follow_listeners();

// Call again in a forked child. Returns an errno, or 0.
int start_watcher();
// After this, ask_interpreter() is neither running nor called again.
void stop_watcher();

}  // namespace stratrace::call_probes
