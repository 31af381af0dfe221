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

// A call through pybind11 costs several empty method calls, so Probe and span are written against the C API.
py::object make_type(PyType_Spec spec) {
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(type);
}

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
  return make_type({"stratrace.Probe", sizeof(ProbeObject), 0, Py_TPFLAGS_DEFAULT, slots});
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

struct SpanObject {
  PyObject base;
  std::string name;
  std::vector<uint64_t> numbers;  // One for each time that it is entered and not yet left.
};

SpanObject& span_of(PyObject* self) { return *reinterpret_cast<SpanObject*>(self); }

PyObject* new_span(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"name", nullptr};
  PyObject* name = nullptr;
  if (PyArg_ParseTupleAndKeywords(arguments, keywords, "U:span", const_cast<char**>(names), &name) == 0)
    return nullptr;
  auto self = py::reinterpret_steal<py::object>(type->tp_alloc(type, 0));
  if (!self) return nullptr;
  SpanObject& span = span_of(self.ptr());
  std::construct_at(&span.name);
  std::construct_at(&span.numbers);
  return with_text(name, [&](std::string_view text) { span.name = text; }) ? self.release().ptr() : nullptr;
}

void free_span(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  std::destroy_at(&span_of(self));
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* enter_span(PyObject* self, PyObject* /*nothing*/) {
  span_of(self).numbers.push_back(usdt::begin_span(wire::Layer::python, span_of(self).name));
  Py_RETURN_NONE;
}

PyObject* exit_span(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 3) return PyErr_Format(PyExc_TypeError, "__exit__ takes 3 arguments, not %zd", count);
  if (std::vector<uint64_t>& numbers = span_of(self).numbers; !numbers.empty()) {
    usdt::end_span(numbers.back(), arguments[0] == Py_None ? wire::End::returned : wire::End::unwound);
    numbers.pop_back();
  }
  Py_RETURN_NONE;
}

py::object make_span_type() {
  static PyMethodDef methods[] = {
      {"__enter__", enter_span, METH_NOARGS, nullptr},
      {"__exit__", std::bit_cast<PyCFunction>(&exit_span), METH_FASTCALL, nullptr},
      {}};
  const char* doc = "span(name)\n--\n\nA context manager that shows in the trace as a frame of this name.";
  PyType_Slot slots[] = {{Py_tp_methods, methods},
                         {Py_tp_new, reinterpret_cast<void*>(new_span)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(free_span)},
                         {Py_tp_doc, const_cast<char*>(doc)},
                         {}};
  return make_type({"stratrace.span", sizeof(SpanObject), 0, Py_TPFLAGS_DEFAULT, slots});
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("VERSION") = STRATRACE_VERSION;
  module.attr("COMMAND") = py::bytes(usdt::command_path());
  const py::handle probe_type = make_probe_type().release();
  module.attr("Probe") = probe_type;
  module.def("load_provider", [probe_type](const std::string& name, const py::dict& probes) {
    return load_provider(probe_type, name, probes);
  });
  module.attr("span") = make_span_type();
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  py::class_<usdt::Region>(module, "Region")
      .def(py::init([](const std::string& file, const std::vector<std::string>& options) {
        const py::gil_scoped_release released;
        return new usdt::Region(file, options);
      }))
      .def("stop", &usdt::Region::stop, WithoutGil());
}

}  // namespace stratrace::python
