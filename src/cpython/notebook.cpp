#include "cpython/notebook.hpp"

#include <algorithm>
#include <map>

#include "cpython/frame_walker.hpp"
#include "cpython/torch_objects.hpp"
#include "monitor/keeping_line.hpp"
#include "monitor/python_text.hpp"

namespace memgauge::cpython {
namespace {

/// Never released: the shell lives as long as the process.
PyObject* watched_shell = nullptr;

/// Each variable's value when the running cell began. Only addresses, so that nothing is kept
/// alive.
std::map<std::string, const void*>& values_before_cell() {
  static auto* const values = new std::map<std::string, const void*>;
  return *values;
}

/// Null if there is no such attribute, or no object.
nb::object part_of(nb::handle object, const char* name) {
  return object.is_valid() ? attribute_of(object, name) : nb::object();
}

nb::dict shells_dictionary(const char* name) {
  const nb::object found = part_of(watched_shell, name);
  return found.is_valid() && PyDict_Check(found.ptr()) ? nb::borrow<nb::dict>(found) : nb::dict();
}

void add_outputs(Scopes& scopes) {
  const nb::dict hidden = shells_dictionary("user_ns_hidden");
  const nb::object hook = part_of(watched_shell, "displayhook");
  const nb::handle outputs = PyDict_GetItemString(shells_dictionary("user_ns").ptr(), "_oh");
  if (outputs.is_valid() && PyDict_Check(outputs.ptr())) {
    for (const auto [number, value] : nb::borrow<nb::dict>(outputs)) {
      if (PyLong_CheckExact(number.ptr()))
        scopes.outputs.emplace_back("Out[" + to_utf8(nb::str(number).ptr()) + "]",
                                    nb::borrow(value));
    }
    scopes.excluded.push_back(nb::borrow(outputs));
  }
  // These outlive `Out.clear()`.
  for (const char* name : {"_", "__", "___"}) {
    if (nb::object value = part_of(hook, name); value.is_valid())
      scopes.outputs.emplace_back(name, std::move(value));
  }
  for (const auto [name, value] : hidden) {
    const std::string text = PyUnicode_Check(name.ptr()) ? to_utf8(name.ptr()) : "";
    if (text.starts_with('_') && text.find_first_not_of("_0123456789") == std::string::npos)
      scopes.outputs.emplace_back(text, nb::borrow(value));
  }
  scopes.excluded.insert(scopes.excluded.end(), {nb::borrow(watched_shell), hidden});
  for (const nb::object& part : {hook, part_of(watched_shell, "InteractiveTB")}) {
    if (part.is_valid()) scopes.excluded.push_back(part);
  }
}

/// The global names that the code reads, and that the functions inside it do.
void add_names_in(nb::handle code, std::set<std::string>& names) {
  for (std::vector waiting{nb::borrow(code)}; !waiting.empty();) {
    const nb::object next = std::move(waiting.back());
    waiting.pop_back();
    for (const nb::handle name : next.attr("co_names")) names.insert(to_utf8(name.ptr()));
    for (const nb::handle constant : next.attr("co_consts")) {
      if (PyCode_Check(constant.ptr())) waiting.push_back(nb::borrow(constant));
    }
  }
}

/// For a function or class that was written in the notebook, also under a decorator.
void add_names_in_definition(nb::handle value, nb::handle variables, std::set<std::string>& names) {
  std::vector members{nb::borrow(value)};
  if (PyType_Check(value.ptr())) {
    if (PyObject* const inside = reinterpret_cast<PyTypeObject*>(value.ptr())->tp_dict) {
      for (const auto [name, member] : nb::borrow<nb::dict>(inside))
        members.push_back(nb::borrow(member));
    }
  }
  constexpr int most_decorators = 8;
  for (nb::object member : members) {
    for (int depth = 0; member.is_valid() && depth < most_decorators; ++depth) {
      if (PyFunction_Check(member.ptr()) && PyFunction_GetGlobals(member.ptr()) == variables.ptr())
        add_names_in(PyFunction_GetCode(member.ptr()), names);
      member = PyType_Check(member.ptr()) ? nb::object() : own_attribute(member, "__wrapped__");
    }
  }
}

}  // namespace

void watch_shell(nb::handle shell) { watched_shell = shell.inc_ref().ptr(); }

void note_variables_before_cell() {
  values_before_cell().clear();
  for (const auto [key, value] : shells_dictionary("user_ns")) {
    if (PyUnicode_Check(key.ptr()) && !is_shells_variable(key, value))
      values_before_cell().emplace(to_utf8(key.ptr()), value.ptr());
  }
}

bool is_shells_variable(nb::handle name, nb::handle value) {
  return watched_shell != nullptr &&
         PyDict_GetItem(shells_dictionary("user_ns_hidden").ptr(), name.ptr()) == value.ptr();
}

void add_what_interpreter_keeps(Scopes& scopes, const std::vector<nb::object>& current) {
  if (watched_shell != nullptr) add_outputs(scopes);
  std::vector errors{part_of(part_of(watched_shell, "last_execution_result"), "error_in_exec"),
                     part_of(part_of(watched_shell, "InteractiveTB"), "tb")};
  for (const char* name : {"last_exc", "last_value", "last_traceback"})
    errors.push_back(nb::borrow(PySys_GetObject(name)));
  for (nb::object& error : errors) {
    const auto is_it = [&error](const nb::object& each) {
      return each.is(error) || traceback_of(each).is(error);
    };
    if (error.is_valid() && std::ranges::none_of(current, is_it))
      scopes.last_errors.emplace_back("the last traceback", std::move(error));
  }
}

std::set<std::string> variables_of_other_cells(const Scopes& scopes) {
  // The outermost cell is the one that runs. The others only hold functions that it has called.
  std::optional<std::pair<std::string_view, std::uint32_t>> running;
  for (const SourceLine& line : scopes.running) {
    if (const auto text = monitor::text_of_cell(line.file)) running = {*text, line.line};
  }
  if (!running) return {};
  const auto [cell, line] = *running;
  const nb::dict variables = shells_dictionary("user_ns");
  std::set<std::string> named;
  for (const auto [name, value] : variables) add_names_in_definition(value, variables, named);
  std::set<std::string> others;
  for (const auto [key, value] : variables) {
    if (!PyUnicode_Check(key.ptr())) continue;
    std::string name = to_utf8(key.ptr());
    const bool is_unnamed =
        !named.contains(name) && monitor::find_name(cell, name) == monitor::absent;
    // The line does not tell which of several statements joined by `;` is running.
    const auto before = values_before_cell().find(name);
    const bool is_old = before != values_before_cell().end() && before->second == value.ptr();
    if (is_unnamed || (is_old && monitor::is_about_to_be_replaced(cell, line, name)))
      others.insert(std::move(name));
  }
  return others;
}

}  // namespace memgauge::cpython
