#include "python/greenlets.h"

#include "python/asyncio.h"

namespace stratrace::python {
namespace {

PyCFunction real_settrace;
inquiry is_running;  // Of the base class: gevent's greenlets have a truth of their own.
__thread PyObject* programs_function;
__thread const PyObject* main_greenlet;

uint64_t key_of(const PyObject* greenlet) {
  return greenlet == main_greenlet ? 0 : reinterpret_cast<uintptr_t>(greenlet);
}

// The arguments are (event, (origin, target)).
PyObject* on_switch(PyObject* /*self*/, PyObject* arguments) {
  PyObject* origin = PyTuple_GET_ITEM(PyTuple_GET_ITEM(arguments, 1), 0);
  PyObject* target = PyTuple_GET_ITEM(PyTuple_GET_ITEM(arguments, 1), 1);
  agent.lane(wire::LaneChange::switched, key_of(target));
  if (origin != target && key_of(origin) != 0 && is_running(origin) == 0)
    agent.lane(wire::LaneChange::finished, key_of(origin));
  coroutine_depth = 0;
  if (programs_function == nullptr) Py_RETURN_NONE;
  PyObject* result = PyObject_Call(Object::borrow(programs_function).get(), arguments, nullptr);
  if (result != nullptr) return result;
  // greenlet drops a trace function that raises, which is this one; it is set again at the next call.
  Py_CLEAR(programs_function);
  greenlet_module_followed = nullptr;
  return nullptr;
}

PyObject* gettrace(PyObject* /*module*/, PyObject* /*unused*/) {
  return Object::borrow(programs_function != nullptr ? programs_function : Py_None).release();
}

PyObject* settrace(PyObject* module, PyObject* arguments) {
  PyObject* function = nullptr;
  if (PyArg_ParseTuple(arguments, "O", &function) == 0) return nullptr;
  watch_for_greenlets();
  PyObject* previous = gettrace(module, nullptr);
  Py_XSETREF(programs_function, function == Py_None ? nullptr : Object::borrow(function).release());
  return previous;
}

}  // namespace

void look_for_greenlets() {
  if (greenlet_module != nullptr) return;
  aside([] {
    Object module = Object::module("greenlet._greenlet");
    const Object type = module.attribute("greenlet");
    if (!type || !PyType_Check(type.get()) || divert(module, "gettrace", gettrace) == nullptr) return;
    real_settrace = divert(module, "settrace", settrace);
    is_running = reinterpret_cast<PyTypeObject*>(type.get())->tp_as_number->nb_bool;
    if (real_settrace != nullptr) greenlet_module = module.release();
  });
  watch_for_greenlets();
}

void follow_greenlets() {
  greenlet_module_followed = greenlet_module;
  uint64_t lane = 0;
  aside([&] {
    static PyMethodDef definition{"stratrace", on_switch, METH_VARARGS, nullptr};
    const Object arguments(Py_BuildValue("(N)", PyCFunction_New(&definition, nullptr)));
    if (!arguments || !Object(real_settrace(greenlet_module, arguments.get()))) return;
    const Object current = Object::borrow(greenlet_module).call("getcurrent");
    for (PyObject* greenlet = current.get(); greenlet != nullptr && greenlet != Py_None;) {
      main_greenlet = greenlet;
      greenlet = Object::borrow(greenlet).attribute("parent").get();  // Its child keeps it alive.
    }
    lane = key_of(current.get());
  });
  agent.lane(wire::LaneChange::switched, lane);
}

}  // namespace stratrace::python
