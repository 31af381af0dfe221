// The Python adapter. It is started before the interpreter is, and waits in an audit hook until that is
// ready.
#include <dlfcn.h>
#include <link.h>

#include "python/collector.h"
#include "python/events.h"
#include "python/frames.h"

extern "C" char runtime_state __asm__("_PyRuntime");

namespace stratrace::python {
namespace {

enum class Stage : uint8_t { waiting, tracing, over } stage;

wire::ScriptLine locate() {
  const PyThreadState* thread = Py_IsInitialized() != 0 ? PyGILState_GetThisThreadState() : nullptr;
  const Running running = thread != nullptr ? running_in(thread) : Running();
  if (running.line <= 0) return {};
  return {static_cast<uint32_t>(running.line), {}, known_info_of(running.code).id()};
}

// The main interpreter's GIL is part of the runtime's state, whose size only its symbol tells.
void report_gil() {
  Dl_info found{};
  void* symbol = nullptr;
  if (dladdr1(&runtime_state, &found, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr)
    report_interpreter_lock(wire::Layer::python, &runtime_state, static_cast<ElfW(Sym)*>(symbol)->st_size,
                            false);
}

void start_tracing() {
  stage = Stage::over;
  code_extra_index = claim_code_extra();
  trace_garbage_collection();
  report_gil();
  PyErr_Clear();
  if (code_extra_index >= 0 && start_events()) {
    stage = Stage::tracing;
    agent.set_locator(wire::Layer::python, locate);
  } else {
    agent.unseen("script layer not traced: Python had no hook to spare; run it without other profilers");
  }
}

int on_audit(const char* event, PyObject* /*arguments*/, void* /*unused*/) {
  if (stage == Stage::waiting && Py_IsInitialized() != 0) aside(start_tracing);
  // This runs for every audited operation, so it calls nothing until it has one of the few that matter.
  for (const char c : std::string_view("cpython.")) {
    if (*event++ != c) return 0;
  }
  if (stage != Stage::tracing) return 0;
  quietly([event] {
    const std::string_view name = event;
    if (name.starts_with("run_")) agent.mark(wire::Mark::script_start, {});
    if (name == "PyInterpreterState_New") agent.unseen("not seen: Python calls in subinterpreters");
    if (name == "PyInterpreterState_Clear" && PyInterpreterState_Get() == PyInterpreterState_Main())
      check_events();
  });
  return 0;
}

// A program that embeds Python may shut it down, which removes the hook, and start it again.
void start(void* /*config*/) {
  if (Py_IsInitialized() != 0) return;
  stage = Stage::waiting;
  gc_module = nullptr;
  PySys_AddAuditHook(on_audit, nullptr);
}

}  // namespace
}  // namespace stratrace::python

STRATRACE_ADAPTER(stratrace::python::kAbi, stratrace::python::start)
