// Ruby's headers, and what differs between its versions.
//
// The public calls that say which method an event is for cost more than all the rest of a hook. So the hot
// path reads the leading fields of a few private structures, which are the same in all the versions below.
#pragma once

#include "common/adapter.h"

#include <ruby.h>
#include <ruby/debug.h>
#include <ruby/version.h>

#if RUBY_API_VERSION_CODE < 30100 || RUBY_API_VERSION_CODE > 40000
#error "The adapter knows Ruby 3.1 to 4.0"
#endif

namespace stratrace::ruby {

// As core/probes/interpreters.cc spells it.
inline constexpr auto kAbi = ShortText<48>() << "ruby " << unsigned{RUBY_API_VERSION_MAJOR} << '.'
                                             << unsigned{RUBY_API_VERSION_MINOR};

// rb_control_frame_t
struct ControlFrame {
  const VALUE* pc;
  const VALUE* stack_top;
  VALUE instructions;
  VALUE self;
  const VALUE* environment;

  // A fiber that has yet to run anything has only the frame that it was made with.
  [[nodiscard]] bool is_dummy() const { return magic() == 0x79990001; }
  [[nodiscard]] bool is_block() const { return magic() == 0x22220001; }
  [[nodiscard]] bool is_c_method() const { return magic() == 0x55550001; }
  // A method made by define_method runs in its block's frame.
  [[nodiscard]] bool is_method() const {
    return magic() == 0x11110001 || (is_block() && (environment[0] & 0x40) != 0);
  }
  [[nodiscard]] VALUE magic() const { return environment[0] & 0x7fff0001; }

  static constexpr ptrdiff_t kSize = RUBY_API_VERSION_CODE >= 30300 ? 56 : 64;
  // Its caller is 1 further.
  [[nodiscard]] const ControlFrame* further(ptrdiff_t frames) const {
    return reinterpret_cast<const ControlFrame*>(reinterpret_cast<const char*>(this) + frames * kSize);
  }

  // Of a method's frame. Once the method has used `$~` or the like, a holder of those stands in between.
  [[nodiscard]] VALUE method_entry() const {
    constexpr VALUE kSpecialVariables = 2;
    const auto* held = reinterpret_cast<const VALUE*>(environment[-2]);
    return held != nullptr && (held[0] >> RUBY_FL_USHIFT & 15) == kSpecialVariables ? held[1]
                                                                                    : environment[-2];
  }
};

// rb_execution_context_t. There is one for each fiber.
struct Context {
  const VALUE* stack;
  size_t stack_size;
  const ControlFrame* frame;

  // Just past the outermost frame.
  [[nodiscard]] const ControlFrame* end() const {
    return reinterpret_cast<const ControlFrame*>(stack + stack_size);
  }
};

// rb_trace_arg_t
struct Event {
  rb_event_flag_t type;
  const Context* context;
  const ControlFrame* frame;
  VALUE self;
  ID method;  // These three are set for C methods.
  ID called_as;
  VALUE owner;
  VALUE unread[4];

  rb_trace_arg_t* opaque() { return reinterpret_cast<rb_trace_arg_t*>(this); }
};

// rb_event_hook_t and rb_hook_list_t
struct Hook {
  rb_event_hook_flag_t flags;
  rb_event_flag_t events;
  void* function;
};
struct HookList {
  Hook* first;
  rb_event_flag_t events;
};

// No rb_ractor_t is smaller than this, and the mutex of its GVL lies within it.
inline constexpr size_t kRactorHead = 448;
inline constexpr bool kSleepersShareGvl = RUBY_API_VERSION_CODE >= 30300;

// rb_thread_t
struct Thread {
  void* links[2];
  VALUE self;
  void** ractor;
  void* unread[RUBY_API_VERSION_CODE >= 30200 ? 2 : 1];
  const Context* context;

  // Null if it is not laid out as it should be.
  static const Thread* current() {
    const auto* thread = static_cast<const Thread*>(RTYPEDDATA_DATA(rb_thread_current()));
    return thread->self == rb_thread_current() ? thread : nullptr;
  }
};

inline void** current_ractor() { return Thread::current() != nullptr ? Thread::current()->ractor : nullptr; }

// A new Ractor allocates before it has a frame, and Ruby crashes if it then has a collection to report.
#if RUBY_API_VERSION_CODE >= 30300
inline constexpr bool kRactorsBreakCollectionHooks = false;
inline bool ractors_have_broken_collection_hooks() { return false; }
#else
extern "C" [[gnu::visibility("default")]] void* ruby_single_main_ractor;
inline constexpr bool kRactorsBreakCollectionHooks = true;
inline bool ractors_have_broken_collection_hooks() { return ruby_single_main_ractor == nullptr; }
#endif

// Has a thread of the interpreter's call `job` at its next safe point. Safe in a signal handler.
inline void postpone(void (*job)(void*)) {
#if RUBY_API_VERSION_CODE >= 30300
  if (const rb_postponed_job_handle_t handle = rb_postponed_job_preregister(0, job, nullptr);
      handle != POSTPONED_JOB_HANDLE_INVALID)
    rb_postponed_job_trigger(handle);
#else
  // Only a new entry alerts the calling thread.
  rb_postponed_job_register(0, job, nullptr);
#endif
}

// The main Ractor's hooks, known by the events that they ask for. They come early in its rb_ractor_pub.
inline HookList* main_hook_list(rb_event_flag_t events) {
  void** words = current_ractor();
  for (int i = 1; words != nullptr && i < 8; ++i) {
    auto* list = reinterpret_cast<HookList*>(words + i);
    if (list->events == events && list->first != nullptr) return list;
  }
  return nullptr;
}

inline VALUE attached_object(VALUE singleton_class) {
#if RUBY_API_VERSION_CODE >= 30200
  return rb_class_attached_object(singleton_class);
#else
  return rb_ivar_get(singleton_class, rb_intern("__attached__"));
#endif
}

// Only a major collection can free or move it.
inline bool is_old(VALUE object) {
  return RB_SPECIAL_CONST_P(object) || (RBASIC(object)->flags & RUBY_FL_PROMOTED) == RUBY_FL_PROMOTED;
}

inline std::string_view text_of(VALUE string) {
  return RB_TYPE_P(string, T_STRING) ? std::string_view(RSTRING_PTR(string), RSTRING_LEN(string)) : "";
}

}  // namespace stratrace::ruby
