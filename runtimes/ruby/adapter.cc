// The Ruby adapter: event hooks of the kind that TracePoint is built on, which the program cannot see or
// remove.
#include <bit>

#include "ruby/fibers.h"
#include "ruby/methods.h"

namespace stratrace::ruby {
namespace {

constexpr rb_event_flag_t kFiberEvents =
    RUBY_EVENT_FIBER_SWITCH | RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_THREAD_END;
constexpr rb_event_flag_t kCEvents = RUBY_EVENT_C_CALL | RUBY_EVENT_C_RETURN;

FunctionId collection;
uint32_t hooked_session;
bool hooked;

void update_hooks();

void on_collection(VALUE /*data*/, Event* event) {
  if (hooked_session != session()) return;
  if (event->type == RUBY_INTERNAL_EVENT_GC_ENTER) return enter(collection);
  leave(End::returned, collection);
}

void remove_hook(void (*hook)(VALUE, Event*)) {
  rb_remove_event_hook(std::bit_cast<rb_event_hook_func_t>(hook));
}

void stop_reporting_collections() {
  quietly([] { remove_hook(on_collection); });
  agent.unseen("not seen: garbage collection, which this Ruby cannot report safely beside a second Ractor");
}

// Returns the span to open around the method, if any.
[[gnu::noinline]] FunctionId begin_special(const Event& event, Role role) {
  if (role == Role::new_ractor) {
    agent.unseen("not seen: Ruby calls outside the main Ractor, which its hooks do not reach");
    if (kRactorsBreakCollectionHooks) stop_reporting_collections();
    return kNotTraced;
  }
  // Called from Ruby, the receiver and the one argument are on top of the stack.
  const VALUE* top = event.frame->stack_top;
  const std::string_view feature = top[-2] == event.self ? text_of(top[-1]) : "";
  const char* verb = role == Role::require ? "require" : role == Role::load ? "load" : "require_relative";
  return define_loading(wire::Layer::ruby, verb, feature.empty() ? "(computed)" : feature);
}

inline void open_frame(Fiber& fiber, const Event& event, Place place, ID c_method, const Method& method) {
  const FunctionId span = method.role == Role::plain ? kNotTraced : begin_special(event, method.role);
  if (!fiber.push({place, c_method, method.id, span})) return;
  enter(span);
  enter(method.id);
}

[[gnu::noinline]] void on_any_event(Event* event) {
  if (!is_in_step()) [[unlikely]] {
    update_hooks();
    Fiber::forget_current();
    if (!is_tracing() || !hooked) return;
    thread_session = hooked_session;
  }
  const ControlFrame* frame = event->frame;
  if ((event->type & kFiberEvents) != 0) [[unlikely]] {
    if (event->type != RUBY_EVENT_FIBER_SWITCH || frame->is_dummy()) Fiber::forget(event->context);
    if (event->type == RUBY_EVENT_THREAD_END) return;
  }
  Fiber* fiber = Fiber::of(*event);
  if (fiber == nullptr) [[unlikely]]
    return;

  // A C method's events come from its caller's frame, or from its own if an exception is passing.
  const bool in_c = (event->type & kCEvents) != 0;
  const Place here = place_of(frame);
  const Place place = in_c ? here - 1 : here;
  switch (event->type) {
    case RUBY_EVENT_CALL:
      fiber->unwind_below(place + 1);
      return open_frame(*fiber, *event, place, 0, find_method(*event));
    case RUBY_EVENT_C_CALL:
      fiber->unwind_below(here);
      return open_frame(*fiber, *event, place, event->method, find_method(*event));
    case RUBY_EVENT_B_CALL:  // It shares its frame with a method made by define_method.
      fiber->unwind_below(place);
      return open_frame(*fiber, *event, place, 0, find_method(*event));
    case RUBY_EVENT_FIBER_SWITCH:
    case RUBY_EVENT_THREAD_BEGIN: return;
    default:
      fiber->unwind_below(place);
      const OpenFrame* top = fiber->top();
      const Place highest = in_c ? here + kLargestFrame : here;
      if (top != nullptr && top->place <= highest && top->c_method == (in_c ? event->method : 0))
        fiber->pop(End::returned);
  }
}

[[gnu::always_inline]] inline void on_call(Event* event, Fiber& fiber, Place place, ID c_method, VALUE object,
                                           VALUE detail) {
  const Method& known = cache_entry(object, detail);
  if (is_for(known, object, detail) && known.role == Role::plain && fiber.try_push(place, c_method, known.id))
      [[likely]]
    return enter(known.id);
  on_any_event(event);
}

[[gnu::always_inline]] inline void on_return(Event* event, Fiber& fiber, Place place, ID c_method) {
  if (const OpenFrame* ended = fiber.try_pop(place, c_method)) [[likely]]
    return leave(End::returned, ended->id);
  on_any_event(event);
}

// The usual calls and returns, which need no stack frame here.
void on_event(VALUE /*data*/, Event* event) {
  Fiber* fiber = is_in_step() ? Fiber::still_running(*event) : nullptr;
  if (fiber == nullptr) [[unlikely]]
    return on_any_event(event);
  const ControlFrame* frame = event->frame;
  const Place here = place_of(frame);
  if (event->type == RUBY_EVENT_RETURN) return on_return(event, *fiber, here, 0);
  if (event->type == RUBY_EVENT_CALL)
    return on_call(event, *fiber, here, 0, frame->method_entry(), frame->instructions);
  if (event->type == RUBY_EVENT_C_RETURN) return on_return(event, *fiber, here - 1, event->method);
  if (event->type == RUBY_EVENT_C_CALL)
    return on_call(event, *fiber, here - 1, event->method, event->owner, event->method);
  on_any_event(event);
}

bool exiting;

wire::ScriptLine locate() {
  if (!Fiber::any_on_this_thread() || exiting || rb_during_gc() != 0) return {};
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

void add_hooks() {
  if (static bool prepared = false; !std::exchange(prepared, true)) {
    watch_collections();
    rb_set_end_proc([](VALUE) { exiting = true; }, Qnil);  // Being the first, it runs last.
  }
  forget_methods();
  if (void** ractor = current_ractor())
    report_interpreter_lock(wire::Layer::ruby, static_cast<void*>(ractor), kRactorHead, kSleepersShareGvl);
  collection = agent.define(wire::Layer::ruby, kGarbageCollection, "", 0);
  const rb_event_flag_t collection_events =
      collection == kNotTraced ? 0 : RUBY_INTERNAL_EVENT_GC_ENTER | RUBY_INTERNAL_EVENT_GC_EXIT;
  if (collection_events != 0) add_hook(on_collection, collection_events);
  const rb_event_flag_t events = kFiberEvents | RUBY_EVENT_CALL | RUBY_EVENT_RETURN |
                                 (agent.ruby.blocks ? RUBY_EVENT_B_CALL | RUBY_EVENT_B_RETURN : 0);
  add_hook(on_event, events);
  if (agent.ruby.operators || (reports_c_methods() && !add_c_events_in_place(events | collection_events)))
    add_hook(on_event, kCEvents);
  if (ractors_have_broken_collection_hooks()) stop_reporting_collections();
}

bool yjit_is_on() {
  const VALUE machine = rb_const_get(rb_cObject, rb_intern("RubyVM"));
  return rb_const_defined_at(machine, rb_intern("YJIT")) != 0 &&
         rb_check_funcall(rb_const_get_at(machine, rb_intern("YJIT")), rb_intern("enabled?"), 0, nullptr) ==
             Qtrue;
}

// Adds the hooks or takes them out, if tracing has begun or ended.
void update_hooks() {
  if (const uint32_t now = session(); std::exchange(hooked_session, now) == now) return;
  bool declined = false;
  quietly([&] {
    for (const auto hook : {on_event, on_collection}) {
      if (hooked) remove_hook(hook);
    }
    declined = hooked_session % 2 != 0 && attached && !agent.ruby.under_yjit && yjit_is_on();
    hooked = hooked_session % 2 != 0 && !declined;
    if (hooked) add_hooks();
  });
  if (!declined) return;
  agent.set_locator(wire::Layer::ruby, nullptr);
  agent.mark(wire::Mark::agent_left, {});
  agent.unseen(
      "script layer not traced: Ruby runs with YJIT, whose compiled code would be thrown away for good; pass "
      "--ruby-yjit to accept that");
}

void start(void* /*argument_count*/) {
  agent.set_locator(wire::Layer::ruby, locate);
  update_hooks();
}

// Whichever thread next runs Ruby code adds the hooks before it does.
void join_thread() {
  if (ruby_native_thread_p() != 0) postpone([](void* /*unused*/) { update_hooks(); });
  Fiber::join_thread();
}

wire::Attachment attach() {
  agent.set_locator(wire::Layer::ruby, locate);
  return {rb_cThread != 0, nullptr, {}, join_thread};
}

}  // namespace
}  // namespace stratrace::ruby

STRATRACE_ADAPTER(stratrace::ruby::kAbi, stratrace::ruby::start, stratrace::ruby::attach)
