#include "python/collector.h"

#include "python/python_api.h"

namespace stratrace::python {
namespace {

FunctionId span;
uint32_t span_session;
PyObject** interpreters_list;
PyObject* real_list;
PyObject* own_list;

PyObject* around_collection(PyObject* /*self*/, PyObject* arguments) {
  const char* phase = static_cast<const char*>(PyUnicode_DATA(PyTuple_GET_ITEM(arguments, 0)));
  const bool starting = phase[2] == 'a';  // "start" or "stop"
  if (!starting && span_session == session()) leave(End::returned, span);
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(real_list); ++i) {
    const Object callback = Object::borrow(PyList_GET_ITEM(real_list, i));
    if (!Object(PyObject_Call(callback.get(), arguments, nullptr))) PyErr_WriteUnraisable(callback.get());
  }
  if (starting && span_session == session()) enter(span);
  Py_RETURN_NONE;
}

void use_list(PyObject* list) {
  // The interpreter drops its list when it shuts down.
  if (interpreters_list == nullptr || *interpreters_list == nullptr || *interpreters_list == list) return;
  Py_INCREF(list);
  Py_SETREF(*interpreters_list, list);
}

}  // namespace

void forget_collector() {
  interpreters_list = nullptr;
  gc_module = nullptr;
}

void trace_garbage_collection() {
  span = agent.define(wire::Layer::python, kGarbageCollection, "", 0);
  span_session = session();
  if (span == kNotTraced) return;
  if (interpreters_list != nullptr) return use_list(own_list);
  const bool was_imported = static_cast<bool>(Object::module("gc"));
  gc_module = PyImport_ImportModule("gc");
  real_list = Object::borrow(gc_module).attribute("callbacks").release();
  if (!was_imported) PyDict_DelItemString(PyImport_GetModuleDict(), "gc");
  static PyMethodDef definition{"stratrace", around_collection, METH_VARARGS, nullptr};
  own_list = Py_BuildValue("[N]", PyCFunction_New(&definition, nullptr));
  if (real_list == nullptr || own_list == nullptr) return;

  // The layout of the interpreter's state is private, but it holds the list exactly once, near its start.
  constexpr size_t kWordsToSearch = 2048;
  auto** words = reinterpret_cast<PyObject**>(PyInterpreterState_Get());
  for (size_t i = 0; i < kWordsToSearch && interpreters_list == nullptr; ++i) {
    if (words[i] == real_list) interpreters_list = &words[i];
  }
  if (interpreters_list == nullptr)
    agent.unseen("not seen: Python's garbage collections, which this version keeps out of reach");
  use_list(own_list);
}

void show_real_callbacks() { use_list(real_list); }
void hide_real_callbacks() { use_list(own_list); }

}  // namespace stratrace::python
