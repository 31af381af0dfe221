#include "python/asyncio.h"

#include "python/python_api.h"

namespace stratrace::python {
namespace {

// Only C functions are called, so none of the program's code runs.
Object current_task(const Object& accelerator) {
#if PY_MINOR_VERSION >= 12
  return accelerator.call("current_task");
#else
  const Object loop = accelerator.call("_get_running_loop");
  const Object tasks = accelerator.attribute("_current_tasks");
  // By identity, since a loop could define its own hash.
  PyObject* key = nullptr;
  PyObject* task = nullptr;
  for (Py_ssize_t at = 0; tasks && PyDict_Next(tasks.get(), &at, &key, &task) != 0;) {
    if (key == loop.get()) return Object::borrow(task);
  }
  return Object();
#endif
}

}  // namespace

void enter_coroutine(bool traced) {
  if (coroutine_depth++ != 0 || !traced) return;
  aside([] {
    const Object accelerator = Object::module("_asyncio");
    const Object task = current_task(accelerator);
    if (!task) return;
    const Object name = accelerator.attribute("Task").call("get_name", "O", task.get());
    if (name) agent.mark(wire::Mark::task, Utf8(name.get()).view());
  });
}

}  // namespace stratrace::python
