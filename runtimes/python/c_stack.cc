#include "python/c_stack.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "common/adapter.h"

namespace stratrace::python {
namespace {

constexpr size_t kStackSize = size_t{64} << 20;
constexpr size_t kGuardSize = 64 << 10;

// One is kept, so that calls to and fro across the boundary are cheap. The GIL guards it.
char* spare_stack;

void measure_stack() {
  void* low = nullptr;
  size_t size = 0;
  quietly([&] {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
  });
  stack_guard = {reinterpret_cast<uintptr_t>(low), size - size / 8, size};
}

char* take_stack() {
  char* stack = std::exchange(spare_stack, nullptr);
  if (stack != nullptr) return stack;
  quietly([&] {
    void* memory = mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) return;
    mprotect(memory, kGuardSize, PROT_NONE);
    stack = static_cast<char*>(memory);
  });
  return stack;
}

}  // namespace

bool run_with_room(void (*work)(void*), void* argument, bool may_move) {
  if (stack_guard.span == UINTPTR_MAX) measure_stack();
  const StackGuard guard = stack_guard;
  const bool deep = stack_is_deep(&guard);
  char* stack = deep && may_move ? take_stack() : nullptr;
  if (stack == nullptr) {
    if (deep && reinterpret_cast<uintptr_t>(&guard) - guard.low < guard.thread_stack_size / 2) return false;
    work(argument);
    return true;
  }
  stack_guard.low = reinterpret_cast<uintptr_t>(stack);
  stack_guard.span = kGuardSize + std::min(guard.thread_stack_size, kStackSize / 2);
  agent.on_stack(work, argument, stack + kStackSize);
  stack_guard = guard;
  if (char* extra = std::exchange(spare_stack, stack)) quietly([&] { munmap(extra, kStackSize); });
  return true;
}

}  // namespace stratrace::python
