// Events from Python 3.12 on, from sys.monitoring. Each tool there has its own number, so cProfile, coverage
// and debuggers run alongside.
#include <sys/mman.h>

#include <bit>
#include <numeric>
#include <utility>

#include "python/events.h"
#include "python/frames.h"

#if STRATRACE_MONITORING

namespace stratrace::python {
namespace {

// A C function's definition need not outlive it, so what it points to is part of the key.
struct KnownFunction {
  const PyMethodDef* definition;
  const char* name;
  PyCFunction body;
  FunctionId id;
};
KnownFunction known_functions[1024];

// The functions and methods of the built-in types are the interpreter's hot leaves, and are left out.
FunctionId learn_c_function(PyObject* callable, const PyMethodDef& definition) {
  const auto define_in = [&](std::string_view owner) {
    return agent.define(wire::Layer::python, (Name() << owner << '.' << definition.ml_name).view(), "", 0);
  };
  const auto define_in_type = [&](const PyTypeObject* type) {
    const std::string_view name = type->tp_name;
    return name.contains('.') ? define_in(name) : kNotTraced;
  };
  if (!PyCFunction_Check(callable)) return define_in_type(PyDescr_TYPE(callable));

  PyObject* self = PyCFunction_GET_SELF(callable);
  PyObject* module = reinterpret_cast<PyCFunctionObject*>(callable)->m_module;
  if (self == nullptr || PyModule_Check(self)) {
    if (module == nullptr || !PyUnicode_Check(module) || Utf8(module).view() == "builtins") return kNotTraced;
    return define_in(Utf8(module).view());
  }

  // A bound method is named for the C type that it comes from.
  const PyTypeObject* type = PyType_Check(self) ? reinterpret_cast<PyTypeObject*>(self) : Py_TYPE(self);
  const auto defines = [&](const PyTypeObject* candidate) {
    const PyMethodDef* method = candidate->tp_methods;
    while (method != nullptr && method->ml_name != nullptr && method != &definition) ++method;
    return method == &definition;
  };
  while (type->tp_base != nullptr && !defines(type)) type = type->tp_base;
  // As pybind11 makes them, a module's function may be bound to a capsule.
  return !defines(type) && module != nullptr ? define_in(Utf8(module).view()) : define_in_type(type);
}

inline FunctionId id_of_callable(PyObject* callable) {
  if (Py_IS_TYPE(callable, &PyFunction_Type)) [[likely]]
    return kNotTraced;
  if (Py_IS_TYPE(callable, &PyMethod_Type)) callable = PyMethod_GET_FUNCTION(callable);
  const PyMethodDef* definition = nullptr;
  if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) {
    definition = reinterpret_cast<PyMethodDescrObject*>(callable)->d_method;
  } else if (Py_IS_TYPE(callable, &PyCFunction_Type) || Py_IS_TYPE(callable, &PyCMethod_Type)) {
    definition = reinterpret_cast<PyCFunctionObject*>(callable)->m_ml;
  } else {
    return kNotTraced;
  }
  KnownFunction& known = known_functions[reinterpret_cast<uintptr_t>(definition) / sizeof *definition %
                                         std::size(known_functions)];
  if (known.definition != definition || known.name != definition->ml_name ||
      known.body != definition->ml_meth) {
    aside([&] {
      known = {definition, definition->ml_name, definition->ml_meth, learn_c_function(callable, *definition)};
    });
  }
  return known.id;
}

// Each callback's arguments are the code object, an offset, and for calls the callable. None is immortal.
using Arguments = PyObject* const*;

PyObject* on_enter(PyObject* /*self*/, Arguments arguments, size_t /*count*/, PyObject* /*names*/) {
  if (!is_in_step() && !catch_up(true)) [[unlikely]]
    return Py_None;
  enter_frame(info_of(reinterpret_cast<PyCodeObject*>(arguments[0])), [] {
    PyFrameObject* frame = PyEval_GetFrame();
    return Object(frame != nullptr ? PyFrame_GetVarString(frame, "name") : nullptr);
  });
  return Py_None;
}

template <End How>
PyObject* on_leave(PyObject* /*self*/, Arguments arguments, size_t /*count*/, PyObject* /*names*/) {
  if (is_in_step() || catch_up(false)) [[likely]]
    leave_frame(info_of(reinterpret_cast<PyCodeObject*>(arguments[0])), How);
  return Py_None;
}

PyObject* on_call(PyObject* /*self*/, Arguments arguments, size_t /*count*/, PyObject* /*names*/) {
  if (is_in_step() || catch_up(false)) [[likely]]
    enter(id_of_callable(arguments[2]));
  return Py_None;
}

template <End How>
PyObject* on_c_leave(PyObject* /*self*/, Arguments arguments, size_t /*count*/, PyObject* /*names*/) {
  if (is_in_step() || catch_up(false)) [[likely]]
    leave(How, id_of_callable(arguments[2]));
  return Py_None;
}

constexpr std::pair<const char*, vectorcallfunc> kCallbacks[] = {
    {"PY_START", on_enter},
    {"PY_RESUME", on_enter},
    {"PY_THROW", on_enter},
    {"PY_RETURN", on_leave<End::returned>},
    {"PY_YIELD", on_leave<End::suspended>},
    {"PY_UNWIND", on_leave<End::unwound>},
    {"CALL", on_call},
    {"C_RETURN", on_c_leave<End::returned>},
    {"C_RAISE", on_c_leave<End::unwound>},
};

constexpr int kNoTool = -1;
int tool = kNoTool;

Object monitoring() { return Object::borrow(PySys_GetObject("monitoring")); }

// Registers the callbacks under `number`, or with `on` false takes them away.
bool set_callbacks(int number, bool on) {
  static PyMethodDef definition{"stratrace", [](PyObject*, PyObject*) { return Py_None; }, METH_VARARGS,
                                nullptr};
  long events = 0;
  for (const auto& [name, function] : kCallbacks) {
    const Object event = monitoring().attribute("events").attribute(name);
    const Object callback(PyCFunction_New(&definition, nullptr));
    if (!event || !callback) return false;
    // Called directly, with no check of the recursion depth that could raise in the program.
    reinterpret_cast<PyCFunctionObject*>(callback.get())->vectorcall = function;
    if (!monitoring().call("register_callback", "iOO", number, event.get(), on ? callback.get() : Py_None))
      return false;
    events |= PyLong_AsLong(event.get());
  }
  return static_cast<bool>(monitoring().call("set_events", "il", number, on ? events : 0));
}

// 3 and 4 are the numbers that are not set aside for a kind of tool.
bool claim_tool(int except) {
  for (const int number : {4, 3, 5, 2, 1, 0}) {
    if (number == except || monitoring().call("get_tool", "i", number).get() != Py_None) continue;
    if (!monitoring().call("use_tool_id", "is", number, "stratrace") || !set_callbacks(number, true)) break;
    tool = number;
    return true;
  }
  return false;
}

void free_tool() {
  if (tool == kNoTool) return;
  set_callbacks(tool, false);
  monitoring().call("free_tool_id", "i", std::exchange(tool, kNoTool));
}

// After an attach, the first call on any thread is a safe point.
_PyFrameEvalFunction evaluate_untraced;

PyObject* on_first_call(PyThreadState* thread, _PyInterpreterFrame* frame, int throwing) {
  _PyInterpreterState_SetEvalFrameFunc(thread->interp, evaluate_untraced);
  if (!is_in_step()) catch_up(false);
  return evaluate_untraced(thread, frame, throwing);
}

// The setter wants the GIL. The getter gives the field's place away, when shown words that hold their own.
_PyFrameEvalFunction* evaluation_hook_of(PyInterpreterState* interpreter) {
  constexpr size_t kWords = 1 << 15;
  static size_t index = 0;
  if (void* memory = index != 0 ? MAP_FAILED
                                : mmap(nullptr, kWords * sizeof(size_t), PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      memory != MAP_FAILED) {
    std::iota(static_cast<size_t*>(memory), static_cast<size_t*>(memory) + kWords, 0);
    index = reinterpret_cast<size_t>(
        _PyInterpreterState_GetEvalFrameFunc(static_cast<PyInterpreterState*>(memory)));
    munmap(memory, kWords * sizeof(size_t));
  }
  return index != 0 && index < kWords ? reinterpret_cast<_PyFrameEvalFunction*>(interpreter) + index
                                      : nullptr;
}

using FastFunction = PyObject* (*)(PyObject*, Arguments, Py_ssize_t);
FastFunction real_use_tool_id;

// The program gets any number it asks for; the adapter moves to another.
PyObject* use_tool_id(PyObject* module, Arguments arguments, Py_ssize_t count) {
  int overflow = 0;
  if (count == 2 && tool != kNoTool && PyLong_Check(arguments[0]) &&
      PyLong_AsLongAndOverflow(arguments[0], &overflow) == tool) {
    aside([] {
      const int wanted = tool;
      free_tool();
      if (!claim_tool(wanted))
        agent.unseen("not seen: Python calls after the program took all of sys.monitoring's tool ids");
    });
  }
  return real_use_tool_id(module, arguments, count);
}

}  // namespace

bool start_events() {
  if (real_use_tool_id == nullptr) {
    real_use_tool_id = std::bit_cast<FastFunction>(
        divert(monitoring(), "use_tool_id", std::bit_cast<PyCFunction>(&use_tool_id)));
  }
  for (KnownFunction& known : known_functions) known.definition = nullptr;
  // An interpreter that has been started anew has given the number up.
  if (tool != kNoTool && monitoring().call("get_tool", "i", tool).get() != Py_None) return true;
  tool = kNoTool;
  return claim_tool(kNoTool);
}

void stop_events() { free_tool(); }

void await_safe_point() {
  PyInterpreterState* interpreter = PyInterpreterState_Main();
  if (const _PyFrameEvalFunction now = _PyInterpreterState_GetEvalFrameFunc(interpreter);
      now != on_first_call)
    evaluate_untraced = now;
  if (_PyFrameEvalFunction* hook = evaluation_hook_of(interpreter)) *hook = on_first_call;
}

// Monitoring reaches the frames that are running already.
void watch_open_frames(PyThreadState* /*thread*/) {}

// But not those that a greenlet has put aside. Any change to a code object's own events brings it up to date.
void watch_resumed_frames() {
  for_each_frame(PyThreadState_Get(), [](PyCodeObject* code, auto /*line*/) {
    aside([code] {
      for (const int events : {1, 0}) monitoring().call("set_local_events", "iOi", tool, code, events);
    });
    return true;
  });
}

void check_events() {}

}  // namespace stratrace::python
#endif
