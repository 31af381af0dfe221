// The Ruby adapter: event hooks of the kind that TracePoint is built on, which the program cannot see or
// remove.
#include <bit>

#include "ruby/methods.h"

namespace stratrace::ruby {
namespace {

using wire::LaneChange;

const void* main_context;
__thread const void* current_context;
__thread LoadingSpans loads;
FunctionId collection;

// A lane belongs to a fiber, not to a native thread: Ruby reuses those, and may share them among its threads.
uint64_t key_of(const void* context) {
  return context == main_context ? 0 : reinterpret_cast<uintptr_t>(context);
}

inline void follow_fiber(const Event& event) {
  if (event.context == current_context) [[likely]]
    return;
  if (main_context == nullptr) main_context = event.context;
  current_context = event.context;
  agent.lane(LaneChange::switched, key_of(event.context));
}

void on_fiber(const Event* event) {
  // A new fiber may have the address of one that was collected.
  if (event->type != RUBY_EVENT_FIBER_SWITCH || event->frame->is_dummy()) {
    current_context = nullptr;
    agent.lane(LaneChange::switched, 0);
    if (key_of(event->context) != 0) agent.lane(LaneChange::finished, key_of(event->context));
  }
  if (event->type != RUBY_EVENT_THREAD_END) follow_fiber(*event);
}

void enter_special(const Event& event, Role role) {
  if (role == Role::new_ractor)
    return agent.unseen("not seen: Ruby calls outside the main Ractor, which its hooks do not reach");
  // Called from Ruby, the receiver and the one argument are on top of the stack.
  const VALUE* top = event.frame->stack_top;
  const std::string_view feature = top[-2] == event.self ? text_of(top[-1]) : "";
  const char* verb = role == Role::require ? "require" : role == Role::load ? "load" : "require_relative";
  loads.open(wire::Layer::ruby, verb, feature.empty() ? "(computed)" : feature);
}

constexpr rb_event_flag_t kFiberEvents =
    RUBY_EVENT_FIBER_SWITCH | RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_THREAD_END;
constexpr rb_event_flag_t kCEvents = RUBY_EVENT_C_CALL | RUBY_EVENT_C_RETURN;

void on_event(VALUE /*data*/, Event* event) {
  if ((event->type & kFiberEvents) != 0) [[unlikely]]
    return on_fiber(event);
  follow_fiber(*event);
  const ControlFrame& frame = *event->frame;
  const Method method = (event->type & kCEvents) != 0 ? find_method(*event, event->owner, event->method)
                        : (event->type & (RUBY_EVENT_CALL | RUBY_EVENT_RETURN)) != 0
                            ? find_method(*event, frame.method_entry(), frame.instructions)
                            : find_method(*event, frame.instructions, Qfalse);
  if ((event->type & (RUBY_EVENT_CALL | RUBY_EVENT_C_CALL | RUBY_EVENT_B_CALL)) != 0) {
    if (method.role != Role::plain) [[unlikely]]
      enter_special(*event, method.role);
    return enter(method.id);
  }
  leave(End::returned, method.id);
  if (method.role != Role::plain && method.role != Role::new_ractor) [[unlikely]]
    loads.close(End::returned);
}

void on_collection(VALUE /*data*/, Event* event) {
  if (event->type == RUBY_INTERNAL_EVENT_GC_ENTER) return enter(collection);
  leave(End::returned, collection);
}

bool exiting;

wire::ScriptLine locate() {
  if (current_context == nullptr || exiting || rb_during_gc() != 0) return {};
  // C methods have no line.
  constexpr int kFrames = 8;
  VALUE frames[kFrames];
  int lines[kFrames];
  const int count = rb_profile_frames(0, kFrames, frames, lines);
  for (int i = 0; i < count; ++i) {
    const std::string_view file = lines[i] > 0 ? text_of(rb_profile_frame_path(frames[i])) : "";
    if (!file.empty() && !file.starts_with("<internal:")) return {static_cast<uint32_t>(lines[i]), file};
  }
  return {};
}

void add_hook(void (*hook)(VALUE, Event*), rb_event_flag_t events) {
  rb_add_event_hook2(
      std::bit_cast<rb_event_hook_func_t>(hook), events, Qnil,
      static_cast<rb_event_hook_flag_t>(RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG));
}

// Asked for C calls, Ruby stops running operators such as Integer#+ and Hash#[] inline, so that it can report
// them. That doubles the events and slows the program for good. Written straight into the newest hook, the
// request brings only the C methods that are really called. False if the hook is not where it should be.
bool add_c_events_in_place(rb_event_flag_t events) {
  HookList* list = main_hook_list(events);
  if (list == nullptr || list->first->function != reinterpret_cast<void*>(on_event)) return false;
  list->first->events |= kCEvents;
  list->events |= kCEvents;
  return true;
}

void start(void* /*argument_count*/) {
  watch_collections();
  agent.set_locator(wire::Layer::ruby, locate);
  rb_set_end_proc([](VALUE) { exiting = true; }, Qnil);  // Being the first, it runs last.
  collection = agent.define(wire::Layer::ruby, kGarbageCollection, "", 0);
  const rb_event_flag_t collection_events =
      collection == kNotTraced ? 0 : RUBY_INTERNAL_EVENT_GC_ENTER | RUBY_INTERNAL_EVENT_GC_EXIT;
  if (collection_events != 0) add_hook(on_collection, collection_events);
  const rb_event_flag_t events = kFiberEvents | RUBY_EVENT_CALL | RUBY_EVENT_RETURN |
                                 (agent.ruby.blocks ? RUBY_EVENT_B_CALL | RUBY_EVENT_B_RETURN : 0);
  add_hook(on_event, events);
  if (agent.ruby.operators || !add_c_events_in_place(events | collection_events))
    add_hook(on_event, kCEvents);
}

}  // namespace
}  // namespace stratrace::ruby

STRATRACE_ADAPTER(stratrace::ruby::kAbi, stratrace::ruby::start)
