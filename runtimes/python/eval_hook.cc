// Events up to Python 3.11, from the frame evaluation hook. Unlike a profile function it leaves cProfile,
// coverage and pdb undisturbed, and it is four times cheaper. It does not see C functions.
#include "python/c_stack.h"
#include "python/events.h"
#include "python/frames.h"

#if !STRATRACE_MONITORING
#include <opcode.h>

namespace stratrace::python {
namespace {

_PyFrameEvalFunction evaluate_untraced;
unsigned too_deep;  // How many threads have taken the hook out.

inline PyObject* evaluate_traced(PyThreadState* thread, Frame* frame, int throwing) {
  if (only_makes_generator(frame)) return evaluate_untraced(thread, frame, throwing);
  const CodeInfo info = info_of(frame->f_code);
  enter_frame(info, [&] { return Object::borrow(first_argument(frame)); });
  PyObject* result = evaluate_untraced(thread, frame, throwing);
  leave_frame(info, result == nullptr ? End::unwound : is_suspended(frame) ? End::suspended : End::returned);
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
  if (--too_deep == 0) _PyInterpreterState_SetEvalFrameFunc(thread->interp, evaluate);
  return result;
}

PyObject* evaluate(PyThreadState* thread, Frame* frame, int throwing) {
  const char here = 0;
  if (stack_is_deep(&here)) [[unlikely]]
    return evaluate_deep(thread, frame, throwing);
  return evaluate_traced(thread, frame, throwing);
}

#if PY_MINOR_VERSION == 11
// In early releases, a subscript that is specialised for a Python __getitem__ bypasses the hook (CPython
// gh-104405). It is specialised only for a function whose version fits in 16 bits, and versions come from one
// counter. So this has the interpreter specialise one subscript again and again, until those versions are
// used up.
void use_up_small_function_versions() {
  // A release that has the fix specialises nothing while there is a hook.
  _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(),
                                       [](PyThreadState* thread, Frame* frame, int throwing) {
                                         return evaluate_untraced(thread, frame, throwing);
                                       });
  const Object globals(PyDict_New());
  const Object parts(
      PyRun_String("(lambda o: o[0], (f := lambda o, i: i), type('', (), {'__getitem__': f})())",
                   Py_eval_input, globals.get(), globals.get()));
  if (!parts) return;
  PyObject* subscribe = PyTuple_GET_ITEM(parts.get(), 0);
  auto* getitem = reinterpret_cast<PyFunctionObject*>(PyTuple_GET_ITEM(parts.get(), 1));
  const auto call = [&] { Object(PyObject_CallOneArg(subscribe, PyTuple_GET_ITEM(parts.get(), 2))); };
  for (int warming = 0; warming < 16; ++warming) call();

  auto* code = reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(subscribe));
  _Py_CODEUNIT* const end = _PyCode_CODE(code) + Py_SIZE(code);
  _Py_CODEUNIT* subscript = _PyCode_CODE(code);
  while (subscript != end && _Py_OPCODE(*subscript) != BINARY_SUBSCR_GETITEM) ++subscript;
  while (subscript != end && getitem->func_version != 0 && getitem->func_version <= UINT16_MAX) {
    getitem->func_version = 0;
    _Py_SET_OPCODE(subscript[0], BINARY_SUBSCR_ADAPTIVE);
    subscript[1] = 0;  // Its countdown.
    call();
  }
}
#else
void use_up_small_function_versions() {}
#endif

}  // namespace

bool start_events() {
  evaluate_untraced = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
  use_up_small_function_versions();
  _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(), evaluate);
  return true;
}

void check_events() {
  if (too_deep != 0 || _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Main()) == evaluate) return;
  agent.unseen(
      "not seen: Python calls after the program set its own frame evaluation hook; Python 3.12 and later "
      "have no such clash");
}

}  // namespace stratrace::python
#endif
