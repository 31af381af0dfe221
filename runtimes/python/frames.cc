#include "python/frames.h"

#include "python/collector.h"

namespace stratrace::python {
namespace {

// A thread's open spans for imports. Each is named for its module, which is known only as it opens.
class ImportSpans {
 public:
  void open(std::string_view module) {
    if (depth_++ < kDeepest) enter(ids_[depth_ - 1] = define_loading(wire::Layer::python, "import", module));
  }
  void close(End end) {
    if (depth_ != 0 && --depth_ < kDeepest) leave(end, ids_[depth_]);
  }

 private:
  // This is thread-local, and the loader has little room for that in a library loaded late.
  static constexpr unsigned kDeepest = 48;
  FunctionId ids_[kDeepest];
  unsigned depth_;
};

__thread ImportSpans imports;

}  // namespace

CodeInfo learn_code(PyCodeObject* code) {
  CodeInfo info{uintptr_t{session()} << CodeInfo::kSessionShift};
  aside([&] {
    const Utf8 name(name_of(code));
    const Utf8 file(code->co_filename);
    info.bits |= agent.define(wire::Layer::python, name.view(), file.view(), code->co_firstlineno);
    if ((code->co_flags & CO_COROUTINE) != 0) info.bits |= CodeInfo::kCoroutine;
    // Every import of a module not yet loaded passes through this.
    if (name.view() == "_find_and_load" && file.view().contains("_bootstrap") && code->co_argcount != 0) {
      info.bits |= CodeInfo::kImport;
    }
    set_code_extra(reinterpret_cast<PyObject*>(code), code_extra_index, reinterpret_cast<void*>(info.bits));
  });
  return info;
}

void forget_open_frames() {
  imports = {};
  coroutine_depth = 0;
}

void report_open_frames(int skipped) {
  OpenFrames frames;
  for_each_frame(PyThreadState_Get(), [&](PyCodeObject* code, auto /*line*/) {
    if (skipped-- <= 0) frames.add(info_of(code).id());
    return true;
  });
}

void report_open_frames_of(const PyThreadState* thread) {
  OpenFrames frames;
  for_each_frame(thread, [&](PyCodeObject* code, auto /*line*/) {
    Name name;
    Name file;
    append_utf8(name, name_of(code));
    append_utf8(file, code->co_filename);
    frames.add(agent.define(wire::Layer::python, name.view(), file.view(), code->co_firstlineno));
    return true;
  });
}

void open_import(PyObject* module_name) {
  Name name;
  aside([&] { name << Utf8(module_name).view(); });
  if (name.view() == "gc") show_real_callbacks();
  imports.open(name.view());
}

void close_import(End end) {
  imports.close(end);
  hide_real_callbacks();
  look_for_greenlets();
}

}  // namespace stratrace::python
