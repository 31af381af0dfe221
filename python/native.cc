// stratrace._native: the part of the Python package that is over core/usdt.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <bit>

#include "usdt/package.h"
#include "usdt/provider.h"
#include "usdt/region.h"
#include "usdt/spans.h"

namespace stratrace::python {
namespace {

namespace py = pybind11;

// Calls `use` with a str as UTF-8, or with the contents of bytes. False, with an exception set, on failure.
template <typename Use>
bool with_text(PyObject* value, Use use) {
  Py_ssize_t size = 0;
  py::object escaped;
  if (PyUnicode_Check(value)) {
    if (const char* text = PyUnicode_AsUTF8AndSize(value, &size))
      return use(std::string_view(text, size)), true;
    // Lone surrogates must not raise only when someone is listening.
    PyErr_Clear();
    escaped =
        py::reinterpret_steal<py::object>(PyUnicode_AsEncodedString(value, "utf-8", "backslashreplace"));
    value = escaped.ptr();
  }
  if (value != nullptr) use(std::string_view(PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value)));
  return value != nullptr;
}

// A call through pybind11 costs several empty method calls, so Probe is written against the C API.
struct ProbeObject {
  PyObject base;
  const usdt::Probe* probe;
};

const usdt::Probe& probe_of(PyObject* self) { return *reinterpret_cast<ProbeObject*>(self)->probe; }

[[gnu::noinline]] PyObject* fire_checked(const usdt::Probe& probe, PyObject* const* arguments) {
  usdt::Firing firing(probe);
  for (size_t i = 0; i < probe.argument_count; ++i) {
    if (!probe.is_string(i)) {
      firing.add(PyLong_AsLongLong(arguments[i]));
    } else if (!with_text(arguments[i], [&](std::string_view text) { firing.add(text); })) {
      return nullptr;
    }
  }
  firing.fire();
  Py_RETURN_NONE;
}

// The arguments are checked even when no one listens, so that tracing never makes a program fail.
PyObject* fire(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  const usdt::Probe& probe = probe_of(self);
  if (count != probe.argument_count) [[unlikely]] {
    return PyErr_Format(PyExc_TypeError, "probe %s takes %u argument%s, not %zd", probe.name.c_str(),
                        probe.argument_count, probe.argument_count == 1 ? "" : "s", count);
  }
  for (Py_ssize_t i = 0; i < count; ++i) {
    const bool string = probe.is_string(i);
    PyTypeObject* type = Py_TYPE(arguments[i]);
    if (!PyType_FastSubclass(type, string ? Py_TPFLAGS_UNICODE_SUBCLASS | Py_TPFLAGS_BYTES_SUBCLASS
                                          : Py_TPFLAGS_LONG_SUBCLASS)) [[unlikely]] {
      return PyErr_Format(PyExc_TypeError, "argument %zd of probe %s must be %s, not %s", i + 1,
                          probe.name.c_str(), string ? "str or bytes" : "int", type->tp_name);
    }
    if (string) continue;
    int overflow = 0;
    PyLong_AsLongLongAndOverflow(arguments[i], &overflow);
    if (overflow != 0) [[unlikely]] {
      return PyErr_Format(PyExc_OverflowError,
                          "argument %zd of probe %s does not fit in a signed 64-bit integer", i + 1,
                          probe.name.c_str());
    }
  }
  if (probe.enabled()) return fire_checked(probe, arguments);
  Py_RETURN_NONE;
}

py::object make_probe_type() {
  static PyMethodDef methods[] = {
      {"fire", std::bit_cast<PyCFunction>(&fire), METH_FASTCALL,
       "fire($self, /, *arguments)\n--\n\nReports a hit to whoever is listening."},
      {}};
  static PyGetSetDef attributes[] = {
      {"enabled", [](PyObject* self, void*) { return PyBool_FromLong(probe_of(self).enabled() ? 1 : 0); },
       nullptr, "Whether any tracer is listening."},
      {"name", [](PyObject* self, void*) { return PyUnicode_FromString(probe_of(self).name.c_str()); },
       nullptr, "The provider's name and the probe's, with a colon between."},
      {}};
  const newfunc refuse = [](PyTypeObject*, PyObject*, PyObject*) {
    return PyErr_Format(PyExc_TypeError, "a Probe comes from a Provider");
  };
  PyType_Slot slots[] = {{Py_tp_methods, methods},
                         {Py_tp_getset, attributes},
                         {Py_tp_new, reinterpret_cast<void*>(refuse)},
                         {Py_tp_doc, const_cast<char*>("A USDT probe.")},
                         {}};
  PyType_Spec spec{"stratrace.Probe", sizeof(ProbeObject), 0, Py_TPFLAGS_DEFAULT, slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(type);
}

py::list load_provider(py::handle probe_type, const std::string& name, const py::dict& declared) {
  std::vector<usdt::ProbeDeclaration> declarations;
  for (const auto& [probe, types] : declared) declarations.push_back({py::str(probe), py::str(types)});
  py::list probes;
  for (const usdt::Probe& probe : usdt::load_provider(name, declarations)) {
    ProbeObject* object = PyObject_New(ProbeObject, reinterpret_cast<PyTypeObject*>(probe_type.ptr()));
    if (object == nullptr) throw py::error_already_set();
    object->probe = &probe;
    probes.append(py::reinterpret_steal<py::object>(&object->base));
  }
  return probes;
}

class Span {
 public:
  explicit Span(const py::str& name) {
    if (!with_text(name.ptr(), [&](std::string_view text) { name_ = text; })) throw py::error_already_set();
  }
  void enter() { numbers_.push_back(usdt::begin_span(wire::Layer::python, name_)); }
  void exit(py::handle type, py::handle /*value*/, py::handle /*traceback*/) {
    if (numbers_.empty()) return;
    usdt::end_span(numbers_.back(), type.is_none() ? wire::End::returned : wire::End::unwound);
    numbers_.pop_back();
  }

 private:
  std::string name_;
  std::vector<uint64_t> numbers_;
};

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("VERSION") = STRATRACE_VERSION;
  module.attr("COMMAND") = py::bytes(usdt::command_path());
  const py::handle probe_type = make_probe_type().release();
  module.attr("Probe") = probe_type;
  module.def("load_provider", [probe_type](const std::string& name, const py::dict& probes) {
    return load_provider(probe_type, name, probes);
  });
  py::class_<Span>(module, "span", "A context manager that shows in the trace as a frame of this name.")
      .def(py::init<const py::str&>(), py::arg("name"))
      .def("__enter__", &Span::enter)
      .def("__exit__", &Span::exit);
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  py::class_<usdt::Region>(module, "Region")
      .def(py::init([](const std::string& file, const std::vector<std::string>& options) {
        const py::gil_scoped_release released;
        return new usdt::Region(file, options);
      }))
      .def("stop", &usdt::Region::stop, WithoutGil());
}

}  // namespace stratrace::python
