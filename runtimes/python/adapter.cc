// The Python adapter. It is started before the interpreter is, and waits in an audit hook until that is
// ready.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <utility>

#include "python/collector.h"
#include "python/events.h"
#include "python/frames.h"

extern "C" char runtime_state __asm__("_PyRuntime");

namespace stratrace::python {
namespace {

enum class Stage : uint8_t { waiting, tracing, over } stage;

uint32_t hooked_session;

PyThreadState* own_thread() { return Py_IsInitialized() != 0 ? PyGILState_GetThisThreadState() : nullptr; }

wire::ScriptLine locate() {
  wire::ScriptLine place;
  const PyThreadState* thread = own_thread();
  if (thread == nullptr) return place;
  for_each_frame(thread, [&](PyCodeObject* code, auto line) {
    place.line = std::max(line(), 0);
    if (const CodeInfo info = known_info_of(code); info.is_current() && info.id() != kNotTraced) {
      place.function = info.id();
    } else if (PyUnicode_IS_ASCII(code->co_filename)) {
      place.file = static_cast<const char*>(PyUnicode_DATA(code->co_filename));
    }
    return false;
  });
  return place;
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
  hooked_session = session();
  if (code_extra_index < 0) code_extra_index = claim_code_extra();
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

void stop_tracing() {
  stage = Stage::over;
  stop_events();
  show_real_callbacks();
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
  code_extra_index = -1;
  forget_collector();
  PySys_AddAuditHook(on_audit, nullptr);
}

void join_thread() {
  if (is_finalizing()) return agent.unseen("script layer not traced: Python was already shutting down");
  PyThreadState* thread = own_thread();
  if (thread == nullptr || thread->interp != PyInterpreterState_Main()) return;
  // One that has the GIL may be in the middle of an instruction.
  if (PyGILState_Check() == 0) watch_open_frames(thread);
  report_open_frames_of(thread);
}

// The main thread runs this between two instructions, even if it calls nothing.
bool call_is_pending;

int on_pending_call(void* /*unused*/) {
  call_is_pending = false;
  if (!is_in_step()) catch_up(false);
  return 0;
}

wire::Attachment attach() {
  const bool running = Py_IsInitialized() != 0;
  if (running) await_safe_point();
  if (running && !call_is_pending) call_is_pending = Py_AddPendingCall(on_pending_call, nullptr) == 0;
  hooked_session = 0;  // Even if this session has ended already, there is now a hook to take out.
  agent.set_locator(wire::Layer::python, locate);
  return {running, nullptr, {}, join_thread};
}

}  // namespace

bool catch_up(bool entering) {
  const uint32_t now = session();
  // First, because starting runs Python code.
  if (now % 2 != 0) thread_session = now;
  if (std::exchange(hooked_session, now) != now) {
    aside([now] {
      if (now % 2 == 0) return stop_tracing();
      start_tracing();
      forget_greenlets();
      look_for_greenlets();
      if (!is_tracing()) stop_tracing();  // Another thread may have had the GIL meanwhile.
    });
  }
  if (now % 2 == 0 || !attached) return now % 2 != 0;
  forget_open_frames();
  watch_open_frames(PyThreadState_Get());
  greenlet_module_followed = nullptr;
  watch_for_greenlets();
  report_open_frames(entering ? 1 : 0);
  return true;
}

}  // namespace stratrace::python

STRATRACE_ADAPTER(stratrace::python::kAbi, stratrace::python::start, stratrace::python::attach)
