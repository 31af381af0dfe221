// stratrace._probes: call probes with the names and arguments of CPython's own.
//
// They are repeated under a second provider, because bpftrace 0.17 cannot attach to a process that has probes
// of one name in two files.
#include "common/call_probes.h"
#include "common/watcher.h"
#include "python/python_api.h"

#define PYTHON_PROBE(provider, probe, callee)                                                 \
  STRATRACE_CALL_PROBE(provider, probe, "SSl", "8@%0 8@%1 -8@%2", "r"((callee).file.c_str()), \
                       "r"((callee).name.c_str()), "r"((callee).line))

namespace stratrace::call_probes {

bool has_probes(const Callee& callee) { return !callee.file.empty(); }
void fire_entry(const Callee& callee) {
  PYTHON_PROBE("python", "function__entry", callee);
  PYTHON_PROBE("stratrace_python", "function__entry", callee);
}
void fire_return(const Callee& callee) {
  PYTHON_PROBE("python", "function__return", callee);
  PYTHON_PROBE("stratrace_python", "function__return", callee);
}

uint32_t listeners() {
  return STRATRACE_LISTENS("python", "function") | STRATRACE_LISTENS("stratrace_python", "function");
}

namespace {

// When the listeners have gone, the adapter takes its hooks out by itself.
void follow() {
  if (follow_listeners() && session % 2 != 0) attach_adapter(&api);
}

PyObject* start(PyObject* /*module*/, PyObject* /*unused*/) {
  if (PyInterpreterState_Get() != PyInterpreterState_Main())
    return PyErr_Format(PyExc_ImportError, "call probes are for the main interpreter only");
  follow();
  errno = start_watcher();
  if (errno != 0) return PyErr_SetFromErrno(PyExc_OSError);
  Py_RETURN_NONE;
}

PyObject* stop(PyObject* /*module*/, PyObject* /*unused*/) {
  PyThreadState* thread = PyEval_SaveThread();
  stop_watcher();
  PyEval_RestoreThread(thread);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {{"start", start, METH_NOARGS}, {"stop", stop, METH_NOARGS}, {}};
PyModuleDef definition{PyModuleDef_HEAD_INIT, "stratrace._probes", nullptr, -1, functions};

}  // namespace

void ask_interpreter() {
  const PyGILState_STATE state = PyGILState_Ensure();
  follow();
  PyGILState_Release(state);
}

}  // namespace stratrace::call_probes

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives the name from the module's.
PyMODINIT_FUNC PyInit__probes() { return PyModule_Create(&stratrace::call_probes::definition); }
