// Events up to Python 3.11, from the frame evaluation hook. Unlike a profile function it leaves cProfile,
// coverage and pdb undisturbed, and it is four times cheaper. It does not see C functions.
//
// Nor does it see the ends of frames that were running at an attach. Those do need a profile function, which
// is switched off for all that they call. Where the program has its own, a trace function stands in.
#include "python/c_stack.h"
#include "python/events.h"
#include "python/frames.h"

#if !STRATRACE_MONITORING
#include <opcode.h>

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

#if PY_MINOR_VERSION == 11
// In early releases, a subscript that is specialised for a Python __getitem__ bypasses the hook (CPython
// gh-104405). It is specialised only for a function whose version fits in 16 bits, and versions come from one
// counter. So this has the interpreter specialise subscripts again and again, until those versions are
// used up.
void use_up_small_function_versions() {
  // A release that has the fix specialises nothing while there is a hook.
  static const PyThreadState* worker;
  static _PyFrameEvalFunction for_others;
  worker = PyThreadState_Get();
  for_others = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
  _PyInterpreterState_SetEvalFrameFunc(
      PyInterpreterState_Get(), [](PyThreadState* thread, Frame* frame, int throwing) {
        return (thread == worker ? evaluate_untraced : for_others)(thread, frame, throwing);
      });
  const Object globals(PyDict_New());
  // Entering the interpreter costs as much as a subscript, so each call makes several, on as many classes.
  constexpr int kSites = 8;
  constexpr int kSiteSize = 7;  // Two loads, the subscript and its caches.
  const Object parts(
      PyRun_String("(lambda a, b, c, d, e, f, g, h: (a[0], b[0], c[0], d[0], e[0], f[0], g[0], h[0]),"
                   " *[type('', (), {'__getitem__': lambda o, i: i})() for _ in 'abcdefgh'])",
                   Py_eval_input, globals.get(), globals.get()));
  if (!parts) return;
  PyObject* subscribe = PyTuple_GET_ITEM(parts.get(), 0);
  PyObject* const* objects = &PyTuple_GET_ITEM(parts.get(), 1);
  const auto call = [&] { Object(PyObject_Vectorcall(subscribe, objects, kSites, nullptr)); };
  for (int warming = 0; warming < 16; ++warming) call();

  auto* code = reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(subscribe));
  _Py_CODEUNIT* const end = _PyCode_CODE(code) + Py_SIZE(code) - ptrdiff_t{kSites - 1} * kSiteSize;
  _Py_CODEUNIT* subscript = _PyCode_CODE(code);
  while (subscript != end && _Py_OPCODE(*subscript) != BINARY_SUBSCR_GETITEM) ++subscript;
  PyFunctionObject* getitems[kSites];
  for (int site = 0; site < kSites; ++site) {
    getitems[site] = reinterpret_cast<PyFunctionObject*>(
        PyDict_GetItemString(Py_TYPE(objects[site])->tp_dict, "__getitem__"));
  }
  while (subscript != end && getitems[0]->func_version != 0 && getitems[0]->func_version <= UINT16_MAX) {
    for (ptrdiff_t site = 0; site < kSites; ++site) {
      getitems[site]->func_version = 0;
      _Py_SET_OPCODE(subscript[site * kSiteSize], BINARY_SUBSCR_ADAPTIVE);
      subscript[site * kSiteSize + 1] = 0;  // Its countdown.
    }
    call();
  }
  // A class is a cycle. Left for a collection, it would be among object.__subclasses__() until then.
  for (int site = 0; site < kSites; ++site)
    PyType_Type.tp_clear(reinterpret_cast<PyObject*>(Py_TYPE(objects[site])));
}

// Subscripts that were specialised before an attach give that up once their function's version changes.
void renumber_getitem_functions(PyTypeObject* type) {
  if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) != 0 &&
      reinterpret_cast<PyHeapTypeObject*>(type)->_spec_cache.getitem != nullptr) {
    PyObject* getitem = _PyType_Lookup(type, Object(PyUnicode_InternFromString("__getitem__")).get());
    auto* function = reinterpret_cast<PyFunctionObject*>(getitem);
    if (getitem != nullptr && PyFunction_Check(getitem) && function->func_version <= UINT16_MAX)
      function->func_version = 0;
  }
  PyObject* reference = nullptr;
  for (Py_ssize_t at = 0;
       type->tp_subclasses != nullptr && PyDict_Next(type->tp_subclasses, &at, nullptr, &reference) != 0;) {
    auto* subclass = reinterpret_cast<PyTypeObject*>(PyWeakref_GET_OBJECT(reference));
    if (PyType_Check(subclass) && subclass->tp_base == type) renumber_getitem_functions(subclass);
  }
}

void close_gaps() {
  // The counter is the process's, and outlives even a restart of the interpreter.
  if (static bool used_up = false; !std::exchange(used_up, true)) {
    PyThreadState* thread = PyThreadState_Get();
    PyThreadState_EnterTracing(thread);
    use_up_small_function_versions();
    PyThreadState_LeaveTracing(thread);
  }
  if (attached) renumber_getitem_functions(&PyBaseObject_Type);
}
#else
void close_gaps() {}
#endif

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
  const _PyFrameEvalFunction outermost = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Main());
  close_gaps();
  _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Main(), outermost);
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
