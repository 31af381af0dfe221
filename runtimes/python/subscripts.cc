// A subscript is specialised only for a function whose version fits in 16 bits, and versions come from one
// counter. So the cure is to move that counter past them.
#include "python/subscripts.h"

#if PY_MINOR_VERSION == 11
#include <dlfcn.h>
#include <link.h>
#include <opcode.h>

#include <algorithm>
#include <span>
#include <utility>

namespace stratrace::python {
namespace {

// Draws function versions, by having the interpreter specialise one subscript again and again.
class VersionDrawer {
 public:
  VersionDrawer() {
    if (!parts_) return;
    for (int warming = 0; warming < 16; ++warming) subscribe();
    auto* code = reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(part(0)));
    for (_Py_CODEUNIT& unit : std::span(_PyCode_CODE(code), Py_SIZE(code))) {
      if (site_ == nullptr && _Py_OPCODE(unit) == BINARY_SUBSCR_GETITEM) site_ = &unit;
    }
    getitem_ =
        reinterpret_cast<PyFunctionObject*>(PyDict_GetItemString(Py_TYPE(part(1))->tp_dict, "__getitem__"));
  }
  VersionDrawer(const VersionDrawer&) = delete;
  VersionDrawer& operator=(const VersionDrawer&) = delete;
  // A class is a cycle. Left for a collection, it would be among object.__subclasses__() until then.
  ~VersionDrawer() {
    if (parts_) PyType_Type.tp_clear(reinterpret_cast<PyObject*>(Py_TYPE(part(1))));
  }

  // The next version, or 0 once no subscript can be specialised.
  uint32_t draw_small() {
    if (site_ == nullptr) return 0;
    getitem_->func_version = 0;
    _Py_SET_OPCODE(site_[0], BINARY_SUBSCR_ADAPTIVE);
    site_[1] = 0;  // Its countdown.
    subscribe();
    return getitem_->func_version <= UINT16_MAX ? getitem_->func_version : 0;
  }

 private:
  static PyObject* make_parts() {
    const Object globals(PyDict_New());
    return PyRun_String("lambda a: a[0], type('', (), {'__getitem__': lambda o, i: i})()", Py_eval_input,
                        globals.get(), globals.get());
  }
  [[nodiscard]] PyObject* part(int index) const { return PyTuple_GET_ITEM(parts_.get(), index); }
  void subscribe() const { Object(PyObject_CallOneArg(part(0), part(1))); }

  Object parts_{make_parts()};
  _Py_CODEUNIT* site_ = nullptr;
  PyFunctionObject* getitem_ = nullptr;
};

// The interpreter's initialised variables.
std::span<uint32_t> interpreter_data() {
  Dl_info found{};
  void* module = nullptr;
  if (dladdr1(reinterpret_cast<void*>(PyFunction_Type.tp_dealloc), &found, &module, RTLD_DL_LINKMAP) == 0)
    return {};
  const auto* header = static_cast<const ElfW(Ehdr)*>(found.dli_fbase);
  const std::span segments(
      reinterpret_cast<const ElfW(Phdr)*>(static_cast<const char*>(found.dli_fbase) + header->e_phoff),
      header->e_phnum);
  const auto data = std::ranges::find_last_if(
      segments, [](const ElfW(Phdr) & it) { return it.p_type == PT_LOAD && (it.p_flags & PF_W) != 0; });
  if (data.empty()) return {};
  return {reinterpret_cast<uint32_t*>(static_cast<link_map*>(module)->l_addr + data[0].p_vaddr),
          data[0].p_filesz / sizeof(uint32_t)};
}

// The counter has no symbol. It is the one variable that always holds the version after the last one drawn.
// Null if there is any doubt.
uint32_t* find_counter(VersionDrawer& drawer) {
  constexpr uint32_t kUncommon = 300;  // Smaller numbers are all over the data.
  constexpr int kConfirmations = 16;
  uint32_t version = 0;
  do version = drawer.draw_small();
  while (version != 0 && version < kUncommon);
  if (version == 0) return nullptr;

  uint32_t* room[512];
  std::span<uint32_t*> suspects(room, 0);
  for (uint32_t& word : interpreter_data()) {
    if (word != version + 1) continue;
    if (suspects.size() == std::size(room)) return nullptr;
    room[suspects.size()] = &word;
    suspects = {room, suspects.size() + 1};
  }
  for (int round = 0; round < kConfirmations; ++round) {
    version = drawer.draw_small();
    const auto cleared = std::ranges::remove_if(suspects, [&](auto* word) { return *word != version + 1; });
    suspects = suspects.first(suspects.size() - cleared.size());
  }
  return version != 0 && suspects.size() == 1 ? suspects[0] : nullptr;
}

void use_up_small_versions(_PyFrameEvalFunction untraced) {
  // A release that has the fix specialises nothing while there is a hook, so there is one throughout.
  static const PyThreadState* worker;
  static _PyFrameEvalFunction for_worker;
  static _PyFrameEvalFunction for_others;
  worker = PyThreadState_Get();
  for_worker = untraced;
  for_others = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
  _PyInterpreterState_SetEvalFrameFunc(
      PyInterpreterState_Get(), [](PyThreadState* thread, Frame* frame, int throwing) {
        return (thread == worker ? for_worker : for_others)(thread, frame, throwing);
      });
  VersionDrawer drawer;
  // To draw them all would take milliseconds.
  if (uint32_t* counter = find_counter(drawer)) *counter = UINT16_MAX + 1;
  while (drawer.draw_small() != 0) {
  }
}

// Subscripts that were specialised before an attach give that up once their function's version changes.
void renumber_getitem_functions(PyTypeObject* type) {
  if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) != 0 &&
      reinterpret_cast<PyHeapTypeObject*>(type)->_spec_cache.getitem != nullptr) {
    PyObject* getitem = _PyType_Lookup(type, Object(PyUnicode_InternFromString("__getitem__")).get());
    auto* function = reinterpret_cast<PyFunctionObject*>(getitem);
    if (getitem != nullptr && PyFunction_Check(getitem) && function->func_version <= UINT16_MAX)
      function->func_version = 0;
  }
  PyObject* reference = nullptr;
  for (Py_ssize_t at = 0;
       type->tp_subclasses != nullptr && PyDict_Next(type->tp_subclasses, &at, nullptr, &reference) != 0;) {
    auto* subclass = reinterpret_cast<PyTypeObject*>(PyWeakref_GET_OBJECT(reference));
    if (PyType_Check(subclass) && subclass->tp_base == type) renumber_getitem_functions(subclass);
  }
}

}  // namespace

void keep_subscripts_in_sight(_PyFrameEvalFunction untraced) {
  // The counter is the process's, and outlives even a restart of the interpreter.
  if (static bool used_up = false; !std::exchange(used_up, true)) {
    PyThreadState* thread = PyThreadState_Get();
    const _PyFrameEvalFunction outermost = _PyInterpreterState_GetEvalFrameFunc(thread->interp);
    PyThreadState_EnterTracing(thread);
    use_up_small_versions(untraced);
    PyThreadState_LeaveTracing(thread);
    _PyInterpreterState_SetEvalFrameFunc(thread->interp, outermost);
  }
  if (attached) renumber_getitem_functions(&PyBaseObject_Type);
}

}  // namespace stratrace::python
#endif
