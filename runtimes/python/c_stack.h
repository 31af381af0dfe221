// Keeping the frame evaluation hook from overflowing the C stack.
//
// Python 3.11 needs no C stack to call a Python function, but with the hook it does. So a deep recursion
// moves on to a further stack, early enough that C code at any depth has nearly all the room it would have
// had.
#pragma once

#include <cstdint>

namespace stratrace::python {

struct StackGuard {
  // Addresses in [low, low + span) are too deep. At first that is all of them.
  uintptr_t low = 0;
  uintptr_t span = UINTPTR_MAX;
  uintptr_t thread_stack_size = 0;
};

inline __thread StackGuard stack_guard;

inline bool stack_is_deep(const void* here) {
  return reinterpret_cast<uintptr_t>(here) - stack_guard.low < stack_guard.span;
}

// Call when stack_is_deep(). Returns false, without running `work`, if half the thread's stack is used and
// there can be no further one. greenlet cannot cope with one, which is what `may_move` is for.
bool run_with_room(void (*work)(void*), void* argument, bool may_move);

}  // namespace stratrace::python
