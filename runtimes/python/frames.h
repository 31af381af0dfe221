// What happens when a Python frame is entered or left, whichever way the interpreter reports that.
#pragma once

#include "python/asyncio.h"
#include "python/greenlets.h"

namespace stratrace::python {

// Kept with the code object, so that it dies with it.
struct CodeInfo {
  static constexpr uintptr_t kKnown = uintptr_t{1} << 32;
  static constexpr uintptr_t kCoroutine = kKnown << 1;
  static constexpr uintptr_t kImport = kKnown << 2;

  uintptr_t bits;

  [[nodiscard]] FunctionId id() const { return static_cast<FunctionId>(bits); }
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
  if (info.bits != 0) [[likely]]
    return info;
  return learn_code(code);
}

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
