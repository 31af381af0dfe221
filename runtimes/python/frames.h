// What happens when a Python frame is entered or left, whichever way the interpreter reports that.
#pragma once

#include "python/asyncio.h"
#include "python/greenlets.h"

namespace stratrace::python {

// Kept with the code object, so that it dies with it.
struct CodeInfo {
  static constexpr uintptr_t kCoroutine = uintptr_t{1} << 30;
  static constexpr uintptr_t kImport = kCoroutine << 1;
  static constexpr unsigned kSessionShift = 32;

  uintptr_t bits;

  [[nodiscard]] FunctionId id() const { return bits & wire::kMaxId; }
  [[nodiscard]] bool is_current() const { return bits >> kSessionShift == session(); }
  [[nodiscard]] bool is_plain() const { return (bits & (kCoroutine | kImport)) == 0; }
};

inline Py_ssize_t code_extra_index = -1;

CodeInfo learn_code(PyCodeObject* code);

// All zero if the code has not been met.
inline CodeInfo known_info_of(const PyCodeObject* code) {
  const auto* extras = static_cast<const CodeExtras*>(code->co_extra);
  if (extras == nullptr || code_extra_index >= extras->size) return {0};
  const void* const* values = extras->values;
  return {reinterpret_cast<uintptr_t>(values[code_extra_index])};
}

inline CodeInfo info_of(PyCodeObject* code) {
  const CodeInfo info = known_info_of(code);
  if (info.is_current()) [[likely]]
    return info;
  return learn_code(code);
}

// Starts the thread's bookkeeping afresh.
void forget_open_frames();
// Reports the frames that the thread has open, but for the first `skipped`.
void report_open_frames(int skipped);
// The same while it is stopped anywhere, with or without the GIL.
void report_open_frames_of(const PyThreadState* thread);

void open_import(PyObject* module_name);
void close_import(End end);

// `get_first_argument` returns an Object, and is rarely called.
template <typename Getter>
void enter_frame(CodeInfo info, Getter get_first_argument) {
  watch_for_greenlets();
  if (!info.is_plain()) [[unlikely]] {
    if ((info.bits & CodeInfo::kImport) != 0) {
      PyObject* name = nullptr;
      aside([&] { name = get_first_argument().release(); });
      open_import(Object(name).get());
    } else {
      enter_coroutine(info.id() != kNotTraced);
    }
  }
  enter(info.id());
}

inline void leave_frame(CodeInfo info, End end) {
  leave(end, info.id());
  if (!info.is_plain()) [[unlikely]] {
    if ((info.bits & CodeInfo::kImport) != 0) {
      close_import(end);
    } else {
      leave_coroutine();
    }
  }
}

}  // namespace stratrace::python
