// Python's headers, and what differs between its versions.
#pragma once

#include "common/adapter.h"

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <frameobject.h>

#if PY_VERSION_HEX < 0x03090000 || defined(Py_GIL_DISABLED)
#error "The adapter needs Python 3.9 or later, with the GIL"
#endif

// From 3.12 events come from sys.monitoring; before, from the frame evaluation hook.
#define STRATRACE_MONITORING (PY_VERSION_HEX >= 0x030c0000)

#if PY_MINOR_VERSION == 11
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE
#endif

namespace stratrace::python {

#ifdef Py_REF_DEBUG
inline constexpr std::string_view kBuild = " debug";
#else
inline constexpr std::string_view kBuild;
#endif

// As core/probes/interpreters.cc spells it.
inline constexpr auto kAbi = ShortText<48>() << "python 3." << unsigned{PY_MINOR_VERSION} << kBuild;

#if PY_MINOR_VERSION >= 11
inline PyObject* name_of(const PyCodeObject* code) { return code->co_qualname; }
#else
inline PyObject* name_of(const PyCodeObject* code) { return code->co_name; }
#endif

#if PY_MINOR_VERSION >= 13
inline bool is_finalizing() { return Py_IsFinalizing() != 0; }
#else
inline bool is_finalizing() { return _Py_IsFinalizing() != 0; }
#endif

#if STRATRACE_MONITORING
inline Py_ssize_t claim_code_extra() { return PyUnstable_Eval_RequestCodeExtraIndex(nullptr); }
inline constexpr auto set_code_extra = PyUnstable_Code_SetExtra;
#else
inline Py_ssize_t claim_code_extra() { return _PyEval_RequestCodeExtraIndex(nullptr); }
inline constexpr auto set_code_extra = _PyCode_SetExtra;
#endif

// The same in every version, but in no header.
struct CodeExtras {
  Py_ssize_t size;
  void* values[1];
};

inline constexpr int kResumable = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR;

#if PY_MINOR_VERSION == 11
using Frame = _PyInterpreterFrame;
inline Frame* frame_of(PyFrameObject* object) { return object->f_frame; }
inline PyObject* first_argument(const Frame* frame) { return frame->localsplus[0]; }
// Calling a generator function runs a frame that only makes the generator.
inline bool only_makes_generator(const Frame* frame) {
  return (frame->f_code->co_flags & kResumable) != 0 && frame->owner != FRAME_OWNED_BY_GENERATOR;
}
inline bool is_suspended(Frame* frame) {
  return frame->owner == FRAME_OWNED_BY_GENERATOR &&
         _PyFrame_GetGenerator(frame)->gi_frame_state == FRAME_SUSPENDED;
}
#elif !STRATRACE_MONITORING
using Frame = PyFrameObject;
inline Frame* frame_of(PyFrameObject* object) { return object; }
inline PyObject* first_argument(const Frame* frame) { return frame->f_localsplus[0]; }
inline bool only_makes_generator(const Frame* /*frame*/) { return false; }
#if PY_MINOR_VERSION == 10
inline bool is_suspended(const Frame* frame) { return frame->f_state == FRAME_SUSPENDED; }
#else
inline bool is_suspended(const Frame* frame) { return frame->f_stacktop != nullptr; }
#endif
#endif

// The flag that has the running frame, and those that it calls, report to the thread's profile function.
#if PY_MINOR_VERSION == 9
inline int& tracing_flag(PyThreadState* thread) { return thread->use_tracing; }
#elif !STRATRACE_MONITORING
inline auto& tracing_flag(PyThreadState* thread) { return thread->cframe->use_tracing; }
#endif
inline constexpr int kTracingOn = PY_MINOR_VERSION == 11 ? 255 : 1;

// Calls `visit(code, line)` for each frame of a thread, innermost first, until it returns false. `line` is a
// function. This touches only the thread's own frames, and so needs no GIL.
template <typename Visit>
void for_each_frame(const PyThreadState* thread, Visit visit) {
#if PY_MINOR_VERSION >= 12
#if PY_MINOR_VERSION >= 13
  _PyInterpreterFrame* frame = thread->current_frame;
#else
  _PyInterpreterFrame* frame = thread->cframe->current_frame;
#endif
  // A frame starts with its code, which may be tagged, and its caller. The interpreter's own frames have no
  // code, or code that is named for its file.
  for (; frame != nullptr; frame = reinterpret_cast<_PyInterpreterFrame**>(frame)[1]) {
    auto* code = reinterpret_cast<PyCodeObject*>(*reinterpret_cast<uintptr_t*>(frame) & ~uintptr_t{7});
    if (code == nullptr || !PyCode_Check(code) || code->co_name == code->co_filename) continue;
    if (!visit(code, [frame] { return PyUnstable_InterpreterFrame_GetLine(frame); })) return;
  }
#elif PY_MINOR_VERSION == 11
  for (Frame* frame = thread->cframe->current_frame; frame != nullptr; frame = frame->previous) {
    const auto line = [frame] {
      return PyCode_Addr2Line(frame->f_code, _PyInterpreterFrame_LASTI(frame) * sizeof(_Py_CODEUNIT));
    };
    if (!only_makes_generator(frame) && !visit(frame->f_code, line)) return;
  }
#else
  for (Frame* frame = thread->frame; frame != nullptr; frame = frame->f_back) {
    if (!visit(frame->f_code, [frame] { return PyFrame_GetLineNumber(frame); })) return;
  }
#endif
}

// Owns one reference. Null stands for a failure, and passes through every method.
class Object {
 public:
  explicit Object(PyObject* owned = nullptr) : object_(owned) {}
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object() { Py_XDECREF(object_); }

  static Object borrow(PyObject* object) {
    Py_XINCREF(object);
    return Object(object);
  }
  // Null if it has not been imported.
  static Object module(const char* name) {
    PyObject* modules = PySys_GetObject("modules");
    return borrow(modules != nullptr && PyDict_Check(modules) ? PyDict_GetItemString(modules, name)
                                                              : nullptr);
  }

  explicit operator bool() const { return object_ != nullptr; }
  [[nodiscard]] PyObject* get() const { return object_; }
  PyObject* release() {
    PyObject* object = object_;
    object_ = nullptr;
    return object;
  }

  [[nodiscard]] Object attribute(const char* name) const {
    return Object(object_ != nullptr ? PyObject_GetAttrString(object_, name) : nullptr);
  }
  // The arguments are as for Py_BuildValue.
  template <typename... Arguments>
  Object call(const char* method, const char* format = nullptr, Arguments... arguments) const {
    return Object(object_ != nullptr ? PyObject_CallMethod(object_, method, format, arguments...) : nullptr);
  }

 private:
  PyObject* object_;
};

// A str as UTF-8. Anything else reads as "?".
class Utf8 {
 public:
  explicit Utf8(PyObject* text)
      : bytes_(text != nullptr && PyUnicode_Check(text)
                   ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace")
                   : nullptr) {}
  [[nodiscard]] std::string_view view() const {
    return bytes_ ? std::string_view(PyBytes_AS_STRING(bytes_.get()), PyBytes_GET_SIZE(bytes_.get())) : "?";
  }

 private:
  Object bytes_;
};

// The same for a str that may be read but not called upon.
inline void append_utf8(Name& to, PyObject* text) {
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text); ++i) {
    const Py_UCS4 code = PyUnicode_READ_CHAR(text, i);
    int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    to << static_cast<char>(following == 0 ? code : (0xff80 >> following) | code >> 6 * following);
    while (following-- != 0) to << static_cast<char>(0x80 | (code >> 6 * following & 0x3f));
  }
}

inline PyObject* gc_module;

// Returns whether collection was on.
inline bool allow_collection(bool on) {
#if PY_MINOR_VERSION >= 10
  return (on ? PyGC_Enable() : PyGC_Disable()) != 0;
#else
  const bool was_on = Object::borrow(gc_module).call("isenabled").get() == Py_True;
  Object::borrow(gc_module).call(on ? "enable" : "disable");
  return was_on;
#endif
}

// Runs the adapter's own use of the interpreter: out of the trace, with no collection to run the program's
// finalisers there, and leaving any exception in flight as it was. Its own exceptions are dropped.
template <typename Work>
void aside(Work work) {
  quietly([&] {
    PyObject* type = nullptr;
    PyObject* value = nullptr;
    PyObject* traceback = nullptr;
    PyErr_Fetch(&type, &value, &traceback);
    const bool collecting = allow_collection(false);
    work();
    PyErr_Clear();
    if (collecting) allow_collection(true);
    PyErr_Restore(type, value, traceback);
  });
}

// Makes a module's C function run `replacement`, and returns what it ran before; null if there is none such.
inline PyCFunction divert(const Object& module, const char* name, PyCFunction replacement) {
  const Object function = module.attribute(name);
  if (!function || !PyCFunction_Check(function.get())) return nullptr;
  PyMethodDef* definition = reinterpret_cast<PyCFunctionObject*>(function.get())->m_ml;
  const PyCFunction original = definition->ml_meth;
  definition->ml_meth = replacement;
  return original;
}

}  // namespace stratrace::python
