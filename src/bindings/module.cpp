#include <nanobind/nanobind.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "bindings/parts.hpp"
#include "cpython/frame_walker.hpp"
#include "memgauge/error.hpp"
#include "monitor/process.hpp"

namespace nb = nanobind;

namespace {

/// A message may quote a path that is not UTF-8, which the default translation would choke on.
void translate_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const memgauge::Error& error) {
    const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object text = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "replace"));
    PyErr_SetObject(static_cast<PyObject*>(type), text.ptr());
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  }
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // PyTorch holds our hooks until the process ends.
  PyObject* const error = PyErr_NewExceptionWithDoc(
      "memgauge.Error", "Bad input or an unusable resource.", PyExc_Exception, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate_error, error);

  const auto* const walker = memgauge::cpython::create_frame_walker();
  module.attr("has_stacks") = walker != nullptr;
  memgauge::tracking::set_stack_walker(walker);
  memgauge::monitor::watch_interpreter_exits(reinterpret_cast<const void*>(&Py_IsInitialized));

  memgauge::bindings::bind_monitor(module);
  memgauge::bindings::bind_torch(module);
  memgauge::bindings::bind_wrapper(module);
  memgauge::bindings::bind_sensors(module);
  memgauge::bindings::bind_commands(module);
  memgauge::bindings::bind_views(module);
  memgauge::bindings::bind_notebook(module);
  memgauge::bindings::bind_simulation(module);
  memgauge::bindings::bind_shrink(module);
  memgauge::bindings::bind_platform(module);
}
