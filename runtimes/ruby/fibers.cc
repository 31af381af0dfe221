#include "ruby/fibers.h"

#include <cstdlib>
#include <optional>

#include "ruby/methods.h"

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

// The event that reported a frame's start, if there would have been one.
std::optional<Event> call_of(const Context* context, const ControlFrame* frame) {
  const rb_event_flag_t type = frame->is_method()                            ? RUBY_EVENT_CALL
                               : frame->is_c_method() && reports_c_methods() ? RUBY_EVENT_C_CALL
                               : frame->is_block() && agent.ruby.blocks      ? RUBY_EVENT_B_CALL
                                                                             : 0;
  if (type == 0) return std::nullopt;
  Event event{type, context, frame, frame->self};
  rb_tracearg_defined_class(event.opaque());  // This fills in the method.
  return event;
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

Fiber* Fiber::switch_to(const Event& event) {
  if (main_context == nullptr && !attached) main_context = event.context;
  agent.lane(LaneChange::switched, key_of(event.context));
  current_context = event.context;
  current = find(event.context);
  if (current != nullptr && std::exchange(current->session_, thread_session) != thread_session && attached)
    current->inherit_frames(event);
  return current;
}

void Fiber::inherit_frames(const Event& event) {
  top_ = base_;
  // The frame that the event reports the start of is not open yet.
  const bool entering = event.type == RUBY_EVENT_CALL || event.type == RUBY_EVENT_B_CALL;
  for (const ControlFrame* frame = event.context->end()->further(-1);
       frame >= event.frame->further(entering ? 1 : 0); frame = frame->further(-1)) {
    std::optional<Event> call = call_of(event.context, frame);
    if (!call) continue;
    const bool in_c = call->type == RUBY_EVENT_C_CALL;
    push({in_c ? place_of(frame->further(1)) - 1 : place_of(frame), in_c ? call->method : 0,
          find_method(*call).id, kNotTraced});
  }
  OpenFrames frames;
  for (const OpenFrame* frame = top_; frame != base_; --frame) frames.add(frame[-1].id);
}

void Fiber::join_thread() {
  current_context = nullptr;
  const Thread* thread = ruby_native_thread_p() != 0 ? Thread::current() : nullptr;
  if (thread == nullptr || thread->context->stack == nullptr) return;
  const Context* context = thread->context;
  if (thread->self == rb_thread_main()) main_context = context;
  current_context = context;
  agent.lane(LaneChange::switched, key_of(context));
  OpenFrames frames;
  for (const ControlFrame* frame = context->frame; frame < context->end(); frame = frame->further(1)) {
    if (std::optional<Event> call = call_of(context, frame)) frames.add(describe_method(*call).id);
  }
}

void Fiber::forget(const void* context) {
  current_context = nullptr;
  agent.lane(LaneChange::switched, 0);
  if (key_of(context) == 0) return;
  agent.lane(LaneChange::finished, key_of(context));
  if (Fiber* fiber = find(context)) fiber->top_ = fiber->base_;
}

}  // namespace stratrace::ruby
