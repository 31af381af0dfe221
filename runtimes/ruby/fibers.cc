#include "ruby/fibers.h"

#include <cstdlib>

namespace stratrace::ruby {
namespace {

using wire::LaneChange;

// Ruby does not say when it frees a fiber, so these are kept, and reused as its addresses are.
Fiber* buckets[4096];
const void* main_context;

// A lane belongs to a fiber, not to a native thread: Ruby reuses those, and may share them among its threads.
uint64_t key_of(const void* context) {
  return context == main_context ? 0 : reinterpret_cast<uintptr_t>(context);
}

}  // namespace

bool Fiber::grow() {
  const size_t size = end_ - base_;
  const size_t new_size = size == 0 ? 16 : 2 * size;
  void* frames = nullptr;
  quietly([&] { frames = std::realloc(base_, new_size * sizeof(OpenFrame)); });
  if (frames == nullptr) return false;
  base_ = static_cast<OpenFrame*>(frames);
  top_ = base_ + size;
  end_ = base_ + new_size;
  return true;
}

Fiber* Fiber::find(const void* context) {
  Fiber*& bucket = buckets[reinterpret_cast<uintptr_t>(context) * 0x9e3779b97f4a7c15 >> 52];
  Fiber* fiber = bucket;
  while (fiber != nullptr && fiber->context_ != context) fiber = fiber->next_;
  if (fiber != nullptr) return fiber;
  quietly([&] { fiber = static_cast<Fiber*>(std::calloc(1, sizeof(Fiber))); });
  if (fiber == nullptr) return nullptr;
  fiber->context_ = context;
  fiber->next_ = bucket;
  return bucket = fiber;
}

Fiber* Fiber::switch_to(const void* context) {
  if (main_context == nullptr) main_context = context;
  agent.lane(LaneChange::switched, key_of(context));
  current_context = context;
  return current = find(context);
}

void Fiber::forget(const void* context) {
  current_context = nullptr;
  agent.lane(LaneChange::switched, 0);
  if (key_of(context) == 0) return;
  agent.lane(LaneChange::finished, key_of(context));
  if (Fiber* fiber = find(context)) fiber->top_ = fiber->base_;
}

}  // namespace stratrace::ruby
