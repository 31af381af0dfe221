// Events up to Python 3.11, from the frame evaluation hook. Unlike a profile function it leaves cProfile,
// coverage and pdb undisturbed, and it is four times cheaper. It does not see C functions.
//
// Nor does it see the ends of frames that were running at an attach. Those do need a profile function, which
// is switched off for all that they call. Where the program has its own, a trace function stands in.
#include "python/c_stack.h"
#include "python/events.h"
#include "python/frames.h"
#include "python/subscripts.h"

#if !STRATRACE_MONITORING
#include <utility>

namespace stratrace::python {
namespace {

_PyFrameEvalFunction evaluate_untraced;
unsigned too_deep;  // How many threads have taken the hook out.
// Python switches the profile function on again now and then, so a frame's end may be seen both ways.
__thread const Frame* profiled;

End end_of(Frame* frame, const PyObject* result) {
  return result == nullptr ? End::unwound : is_suspended(frame) ? End::suspended : End::returned;
}

int on_profile(PyObject* /*unused*/, PyFrameObject* object, int event, PyObject* result) {
  if (event == PyTrace_CALL || (!is_in_step() && !catch_up(false)) || event != PyTrace_RETURN) return 0;
  Frame* frame = frame_of(object);
  profiled = frame;
  leave_frame(info_of(frame->f_code), end_of(frame, result));
  return 0;
}

void update_tracing_flag(PyThreadState* thread) {
  const bool wanted = thread->c_profilefunc != nullptr || thread->c_tracefunc != nullptr;
  tracing_flag(thread) = wanted && thread->tracing == 0 ? kTracingOn : 0;
}

void stop_watching(PyThreadState* thread) {
  if (thread->c_profilefunc == on_profile) thread->c_profilefunc = nullptr;
  if (thread->c_tracefunc == on_profile) thread->c_tracefunc = nullptr;
  update_tracing_flag(thread);
}

// False if the program has both hooks. Python 3.9 counts the trace functions that it set, so ours would
// upset the program's next.
bool watch(PyThreadState* thread) {
  stop_watching(thread);
  Py_tracefunc& hook =
      thread->c_profilefunc != nullptr && PY_MINOR_VERSION > 9 ? thread->c_tracefunc : thread->c_profilefunc;
  if (hook == nullptr) hook = on_profile;
  update_tracing_flag(thread);
  return hook == on_profile;
}

inline PyObject* evaluate_traced(PyThreadState* thread, Frame* frame, int throwing) {
  if (only_makes_generator(frame)) return evaluate_untraced(thread, frame, throwing);
  const CodeInfo info = info_of(frame->f_code);
  enter_frame(info, [&] { return Object::borrow(first_argument(frame)); });
  // The program's own profile function runs between the two sights of an end.
  const Frame* ending = std::exchange(profiled, nullptr);
  PyObject* result = evaluate_untraced(thread, frame, throwing);
  if (std::exchange(profiled, ending) != frame && info.is_current()) [[likely]]
    leave_frame(info, end_of(frame, result));
  return result;
}

PyObject* evaluate(PyThreadState* thread, Frame* frame, int throwing);

[[gnu::noinline]] PyObject* evaluate_deep(PyThreadState* thread, Frame* frame, int throwing) {
  PyObject* result = nullptr;
  auto work = [&] { result = evaluate_traced(thread, frame, throwing); };
  if (run_with_room([](void* it) { (*static_cast<decltype(work)*>(it))(); }, &work,
                    greenlet_module == nullptr))
    return result;

  agent.lost(wire::Loss::script_too_deep, 2);
  ++too_deep;
  _PyInterpreterState_SetEvalFrameFunc(thread->interp, evaluate_untraced);
  result = evaluate_untraced(thread, frame, throwing);
  if (--too_deep == 0 && is_tracing()) _PyInterpreterState_SetEvalFrameFunc(thread->interp, evaluate);
  return result;
}

inline PyObject* evaluate_anywhere(PyThreadState* thread, Frame* frame, int throwing) {
  const char here = 0;
  if (stack_is_deep(&here)) [[unlikely]]
    return evaluate_deep(thread, frame, throwing);
  return evaluate_traced(thread, frame, throwing);
}

// The program may have set or removed a hook of its own, before this call or during it.
[[gnu::noinline]] PyObject* evaluate_watched(PyThreadState* thread, Frame* frame, int throwing) {
  watch(thread);
  if (thread->c_profilefunc == on_profile && thread->c_tracefunc == nullptr) tracing_flag(thread) = 0;
  PyObject* result = evaluate_anywhere(thread, frame, throwing);
  if (is_tracing()) {
    watch(thread);
  } else {
    stop_watching(thread);
  }
  return result;
}

PyObject* evaluate(PyThreadState* thread, Frame* frame, int throwing) {
  if (!is_in_step() && !catch_up(false)) [[unlikely]]
    return evaluate_untraced(thread, frame, throwing);
  if (tracing_flag(thread) != 0 && attached) [[unlikely]]
    return evaluate_watched(thread, frame, throwing);
  return evaluate_anywhere(thread, frame, throwing);
}

// A hook that was set over this one, as the call probes' may be, calls it. To set it again would make a loop.
bool is_hooked;

void set_hook() {
  PyInterpreterState* interpreter = PyInterpreterState_Main();
  const _PyFrameEvalFunction now = _PyInterpreterState_GetEvalFrameFunc(interpreter);
  if (std::exchange(is_hooked, true) && now != _PyEval_EvalFrameDefault) return;
  if (now != evaluate) evaluate_untraced = now;
  _PyInterpreterState_SetEvalFrameFunc(interpreter, evaluate);
}

}  // namespace

bool start_events() {
  set_hook();
#if PY_MINOR_VERSION == 11
  keep_subscripts_in_sight(evaluate_untraced);
#endif
  return true;
}

void stop_events() {
  PyInterpreterState* interpreter = PyInterpreterState_Main();
  if (_PyInterpreterState_GetEvalFrameFunc(interpreter) == evaluate) {
    _PyInterpreterState_SetEvalFrameFunc(interpreter, evaluate_untraced);
    is_hooked = false;
  }
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(interpreter); thread != nullptr;
       thread = PyThreadState_Next(thread)) {
    stop_watching(thread);
  }
}

void await_safe_point() { set_hook(); }

void watch_open_frames(PyThreadState* thread) {
  if (watch(thread)) return;
  agent.unseen(
      "not seen: the ends of Python functions that were running at the attach, in a thread whose profile and "
      "trace hooks are taken");
}

// greenlet switches the profile function on as it comes back from its trace function.
void watch_resumed_frames() {}

void check_events() {
  if (too_deep != 0 || _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Main()) == evaluate) return;
  agent.unseen(
      "not seen: Python calls after the program set its own frame evaluation hook; Python 3.12 and later "
      "have no such clash");
}

}  // namespace stratrace::python
#endif
