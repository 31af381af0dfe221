// Naming the asyncio task that a coroutine is a step of.
#pragma once

namespace stratrace::python {

// How many coroutines the thread is running. The outermost is the one that a task drives.
inline __thread unsigned coroutine_depth;

// Call just before the coroutine's entry.
void enter_coroutine(bool traced);

inline void leave_coroutine() {
  if (coroutine_depth != 0) --coroutine_depth;
}

}  // namespace stratrace::python
