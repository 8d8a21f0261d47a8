#include "bindings/parts.hpp"

namespace memgauge::bindings {
namespace {

namespace nb = nanobind;

/// Calls `leave(enter())` around a function. Being native, it adds no frame to tracebacks and
/// does not shift the `stacklevel` of warnings.
struct Wrapper {
  nb::object function;
  nb::object enter;
  nb::object leave;

  [[nodiscard]] nb::object call(const nb::args& args, const nb::kwargs& kwargs) const {
    const nb::object token = enter();
    nb::object result;
    try {
      result = function(*args, **kwargs);
    } catch (const nb::python_error&) {
      leave(token);
      throw;
    }
    leave(token);
    return result;
  }
};

}  // namespace

void bind_wrapper(nb::module_& module) {
  nb::class_<Wrapper>(module, "Wrapper", nb::dynamic_attr())
      .def(nb::init<nb::object, nb::object, nb::object>())
      .def("__call__", &Wrapper::call)
      .def("__getattr__", [](const Wrapper& wrapper,
                             nb::handle name) { return nb::getattr(wrapper.function, name); })
      .def(
          "__get__",
          [](nb::handle self, nb::handle instance, nb::handle /*owner*/) {
            return instance.is_none() ? nb::borrow(self)
                                      : nb::steal(PyMethod_New(self.ptr(), instance.ptr()));
          },
          nb::arg().none(), nb::arg().none() = nb::none());
}

}  // namespace memgauge::bindings
