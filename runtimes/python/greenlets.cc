#include "python/greenlets.h"

#include <utility>

#include "python/events.h"
#include "python/frames.h"

namespace stratrace::python {
namespace {

PyCFunction real_gettrace;
PyCFunction real_settrace;
inquiry is_running;  // Of the base class: gevent's greenlets have a truth of their own.
__thread PyObject* programs_function;
__thread const PyObject* main_greenlet;

// After an attach, those whose open frames have been reported. To do that twice does no harm.
const PyObject* met[4096];

bool is_new(const PyObject* greenlet) {
  return std::exchange(met[reinterpret_cast<uintptr_t>(greenlet) * 0x9e3779b97f4a7c15 >> 52], greenlet) !=
         greenlet;
}

uint64_t key_of(const PyObject* greenlet) {
  return greenlet == main_greenlet ? 0 : reinterpret_cast<uintptr_t>(greenlet);
}

// The arguments are (event, (origin, target)).
void report_switch(PyObject* arguments) {
  PyObject* origin = PyTuple_GET_ITEM(PyTuple_GET_ITEM(arguments, 1), 0);
  PyObject* target = PyTuple_GET_ITEM(PyTuple_GET_ITEM(arguments, 1), 1);
  agent.lane(wire::LaneChange::switched, key_of(target));
  if (origin != target && key_of(origin) != 0 && is_running(origin) == 0)
    agent.lane(wire::LaneChange::finished, key_of(origin));
  coroutine_depth = 0;
  if (!attached || !is_new(target)) return;
  watch_resumed_frames();
  report_open_frames(0);
}

void give_back_trace_function() {
  greenlet_module_followed = nullptr;
  const Object function(std::exchange(programs_function, nullptr));
  aside([&] {
    Object(
        real_settrace(greenlet_module, Object(PyTuple_Pack(1, function ? function.get() : Py_None)).get()));
  });
}

PyObject* on_switch(PyObject* /*self*/, PyObject* arguments) {
  const Object function = Object::borrow(programs_function);
  if (is_in_step()) {
    report_switch(arguments);
  } else if (!catch_up(false)) {
    give_back_trace_function();
  }
  if (!function) Py_RETURN_NONE;
  PyObject* result = PyObject_Call(function.get(), arguments, nullptr);
  if (result != nullptr) return result;
  // greenlet drops a trace function that raises, which is this one; it is set again at the next call.
  Py_CLEAR(programs_function);
  greenlet_module_followed = nullptr;
  return nullptr;
}

PyObject* gettrace(PyObject* module, PyObject* unused) {
  if (greenlet_module_followed == nullptr) return real_gettrace(module, unused);
  return Object::borrow(programs_function != nullptr ? programs_function : Py_None).release();
}

PyObject* settrace(PyObject* module, PyObject* arguments) {
  PyObject* function = nullptr;
  if (PyArg_ParseTuple(arguments, "O", &function) == 0) return nullptr;
  if (is_in_step()) watch_for_greenlets();
  if (greenlet_module_followed == nullptr) return real_settrace(module, arguments);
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
    if (!type || !PyType_Check(type.get())) return;
    real_gettrace = divert(module, "gettrace", gettrace);
    if (real_gettrace == nullptr) return;
    real_settrace = divert(module, "settrace", settrace);
    is_running = reinterpret_cast<PyTypeObject*>(type.get())->tp_as_number->nb_bool;
    if (real_settrace != nullptr) greenlet_module = module.release();
  });
  watch_for_greenlets();
}

void forget_greenlets() {
  for (const PyObject*& greenlet : met) {
    if (greenlet != nullptr) greenlet = nullptr;
  }
}

void follow_greenlets() {
  greenlet_module_followed = greenlet_module;
  uint64_t lane = 0;
  aside([&] {
    static PyMethodDef definition{"stratrace", on_switch, METH_VARARGS, nullptr};
    const Object arguments(Py_BuildValue("(N)", PyCFunction_New(&definition, nullptr)));
    Object previous(arguments ? real_settrace(greenlet_module, arguments.get()) : nullptr);
    if (!previous) return;
    const bool ours =
        PyCFunction_Check(previous.get()) && PyCFunction_GET_FUNCTION(previous.get()) == on_switch;
    if (!ours && previous.get() != Py_None) programs_function = previous.release();
    const Object current = Object::borrow(greenlet_module).call("getcurrent");
    for (PyObject* greenlet = current.get(); greenlet != nullptr && greenlet != Py_None;) {
      main_greenlet = greenlet;
      greenlet = Object::borrow(greenlet).attribute("parent").get();  // Its child keeps it alive.
    }
    // At an attach, the thread's own lane got the frames of the greenlet that was running.
    if (attached) main_greenlet = current.get();
    lane = key_of(current.get());
  });
  agent.lane(wire::LaneChange::switched, lane);
}

}  // namespace stratrace::python
