#include "bindings/object_walk.hpp"

#include <structmember.h>

#include <algorithm>

#include "bindings/frame_walker.hpp"
#include "bindings/python_frames.h"
#include "monitor/process.hpp"

namespace memgauge::bindings {
namespace {

constexpr std::size_t longest_key = 40;
constexpr std::size_t most_named_steps = 8;
constexpr int most_chained_exceptions = 8;

class ScopeReader {
 public:
  void read_thread(PyThreadState* thread) { memgauge_visit_running_scopes(thread, &visitor_); }

  void read_traceback(nb::handle exception) {
    const nb::object first = nb::steal(PyException_GetTraceback(exception.ptr()));
    std::vector<PyFrameObject*> frames;
    for (auto* at = reinterpret_cast<PyTracebackObject*>(first.ptr()); at != nullptr;
         at = at->tb_next) {
      frames.push_back(at->tb_frame);
    }
    std::ranges::reverse(frames);
    for (PyFrameObject* const frame : frames) memgauge_visit_finished_scope(frame, &visitor_);
  }

  void add_globals(PyObject* globals) {
    const auto is_it = [globals](const nb::object& known) { return known.ptr() == globals; };
    if (std::ranges::none_of(scopes_.globals, is_it))
      scopes_.globals.push_back(nb::borrow(globals));
  }

  Scopes finish() && {
    for (const nb::object& globals : scopes_.globals) {
      for (const auto [name, value] : nb::borrow<nb::dict>(globals)) {
        if (!nb::isinstance<nb::str>(name)) continue;
        std::string text = to_utf8(name.ptr());
        if (!text.starts_with("__")) scopes_.users.emplace_back(std::move(text), nb::borrow(value));
      }
    }
    return std::move(scopes_);
  }

 private:
  static void enter(PyCodeObject* code, int line, PyObject* globals, void* context) {
    auto& self = *static_cast<ScopeReader*>(context);
    std::string file = to_utf8(code->co_filename);
    self.in_users_code_ = monitor::current().inquiry().is_users_file(file);
    if (!self.in_users_code_) return;
    self.add_globals(globals);
    self.scopes_.running.push_back({std::move(file), static_cast<std::uint32_t>(line), ""});
  }

  static void variable(PyObject* name, PyObject* value, void* context) {
    auto& self = *static_cast<ScopeReader*>(context);
    (self.in_users_code_ ? self.scopes_.users : self.scopes_.libraries)
        .emplace_back(to_utf8(name), nb::borrow(value));
  }

  Scopes scopes_;
  bool in_users_code_ = false;
  MemgaugeScopeVisitor visitor_{enter, variable, this};
};

nb::object dictionary_of(nb::handle object) {
  if (PyType_Check(object.ptr())) {
    return nb::borrow(reinterpret_cast<PyTypeObject*>(object.ptr())->tp_dict);
  }
  nb::object names = nb::steal(PyObject_GenericGetDict(object.ptr(), nullptr));
  if (!names.is_valid()) PyErr_Clear();
  return names;
}

nb::handle key_of(nb::handle dictionary, nb::handle value) {
  PyObject* key = nullptr;
  PyObject* each = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dictionary.ptr(), &at, &key, &each) != 0;) {
    if (each == value.ptr()) return key;
  }
  return {};
}

std::string slot_of(nb::handle object, nb::handle value) {
  for (PyTypeObject* type = Py_TYPE(object.ptr()); type != nullptr; type = type->tp_base) {
    for (const PyMemberDef* slot = type->tp_members; slot != nullptr && slot->name != nullptr;
         ++slot) {
      const bool holds_object = slot->type == T_OBJECT || slot->type == T_OBJECT_EX;
      const char* const field = reinterpret_cast<const char*>(object.ptr()) + slot->offset;
      if (holds_object && *reinterpret_cast<PyObject* const*>(field) == value.ptr()) {
        return std::string(".") + slot->name;
      }
    }
  }
  return "";
}

Py_ssize_t position_of(nb::handle sequence, nb::handle value) {
  PyObject** const items = PySequence_Fast_ITEMS(sequence.ptr());
  const Py_ssize_t count = PySequence_Fast_GET_SIZE(sequence.ptr());
  return std::find(items, items + count, value.ptr()) - items;
}

}  // namespace

Scopes read_scopes(nb::handle exception) {
  ScopeReader reader;
  nb::object error = nb::borrow(exception);
  for (int i = 0; i < most_chained_exceptions; ++i) {
    if (!error.is_valid() || !PyExceptionInstance_Check(error.ptr())) break;
    reader.read_traceback(error);
    error = nb::steal(PyException_GetContext(error.ptr()));
  }
  PyThreadState* const own = PyThreadState_Get();
  reader.read_thread(own);
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
       thread != nullptr; thread = PyThreadState_Next(thread)) {
    if (thread != own) reader.read_thread(thread);
  }
  PyObject* const main = PyDict_GetItemString(PyImport_GetModuleDict(), "__main__");
  if (main != nullptr && PyModule_Check(main)) reader.add_globals(PyModule_GetDict(main));
  return std::move(reader).finish();
}

std::size_t length_of(nb::handle object) {
  PyObject* const it = object.ptr();
  Py_ssize_t length = 0;
  if (PyDict_Check(it)) length = PyDict_Size(it);
  if (PyAnySet_Check(it)) length = PySet_Size(it);
  if (PyList_Check(it) || PyTuple_Check(it)) length = Py_SIZE(it);
  return static_cast<std::size_t>(length);
}

bool has_base_named(nb::handle object, std::string_view name) {
  for (PyTypeObject* type = Py_TYPE(object.ptr()); type != nullptr; type = type->tp_base) {
    if (type->tp_name == name) return true;
  }
  return false;
}

void for_each_referent(nb::handle object, const std::function<void(PyObject*)>& visit) {
  if (PyObject_IS_GC(object.ptr()) == 0 || Py_TYPE(object.ptr())->tp_traverse == nullptr) return;
  const visitproc relay = [](PyObject* referent, void* context) {
    if (referent != nullptr)
      (*static_cast<const std::function<void(PyObject*)>*>(context))(referent);
    return 0;
  };
  Py_TYPE(object.ptr())
      ->tp_traverse(object.ptr(), relay, const_cast<void*>(static_cast<const void*>(&visit)));
}

void ObjectWalk::add_root(nb::handle object, std::string name) {
  const auto index = static_cast<Index>(nodes_.size());
  add(object, no_parent);
  if (nodes_.size() > index) root_names_[index] = std::move(name);
}

void ObjectWalk::add_roots(const Scopes::Variables& variables) {
  // Any other name for an object says more.
  for (const bool is_self : {false, true}) {
    for (const auto& [name, value] : variables) {
      if ((name == "self") == is_self) add_root(value, name);
    }
  }
}

void ObjectWalk::add(nb::handle object, Index parent, bool is_graph) {
  if (nodes_.size() >= most_objects_ || (!is_graph && PyObject_IS_GC(object.ptr()) == 0)) return;
  if (seen_.try_emplace(object.ptr(), static_cast<Index>(nodes_.size())).second) {
    nodes_.push_back({nb::borrow(object), parent, is_graph});
  }
}

void ObjectWalk::exclude(nb::handle object) { seen_.try_emplace(object.ptr(), no_parent); }

bool ObjectWalk::is_exhausted() const {
  return nodes_.size() >= most_objects_ || std::chrono::steady_clock::now() > deadline_;
}

void ObjectWalk::run(const std::function<void(Index)>& visit) {
  for (; next_ < nodes_.size(); ++next_) {
    if (next_ % 1024 == 0 && std::chrono::steady_clock::now() > deadline_) return;
    visit(next_);
  }
}

bool ObjectWalk::leads_everywhere(nb::handle object) {
  return PyModule_Check(object.ptr()) || PyType_Check(object.ptr()) ||
         PyFunction_Check(object.ptr()) || PyCFunction_Check(object.ptr());
}

std::string ObjectWalk::step_from(Index parent, nb::handle child) const {
  const nb::handle object = nodes_[parent].object;
  if (nodes_[parent].is_graph) return "";
  const Index owner = nodes_[parent].parent;
  if (PyFunction_Check(object.ptr()) && PyFunction_GetClosure(object.ptr()) == child.ptr())
    return "";
  if (owner != no_parent && PyFunction_Check(nodes_[owner].object.ptr()) &&
      PyFunction_GetClosure(nodes_[owner].object.ptr()) == object.ptr()) {
    const nb::object names = nodes_[owner].object.attr("__code__").attr("co_freevars");
    return ".<closure>." + to_utf8(nb::object(names[position_of(object, child)]).ptr());
  }
  if (PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())) {
    return "[" + std::to_string(position_of(object, child)) + "]";
  }
  if (has_base_named(object, "torch._C.TensorBase") &&
      has_base_named(child, "collections.OrderedDict")) {
    return "._backward_hooks";
  }
  const bool is_dictionary = PyDict_Check(object.ptr());
  const nb::object names = is_dictionary ? nb::borrow(object) : dictionary_of(object);
  if (names.is(child)) return "";
  const nb::handle key = names.is_valid() ? key_of(names, child) : nb::handle();
  if (!key.is_valid()) return is_dictionary ? "" : slot_of(object, child);
  if (PyLong_CheckExact(key.ptr())) return std::string("[") + nb::str(key).c_str() + "]";
  if (!PyUnicode_Check(key.ptr())) return "[...]";
  const std::string text = to_utf8(key.ptr()).substr(0, longest_key);
  const bool is_attribute =
      !is_dictionary || (owner != no_parent && dictionary_of(nodes_[owner].object).is(object));
  return is_attribute ? "." + text : "['" + text + "']";
}

std::string ObjectWalk::name_of(Index index) const {
  std::vector<Index> path{index};
  while (nodes_[path.back()].parent != no_parent) path.push_back(nodes_[path.back()].parent);
  std::ranges::reverse(path);
  std::string name = root_names_.at(path.front());
  for (std::size_t i = 1, named = 0; i < path.size() && named < most_named_steps; ++i) {
    std::string step = step_from(path[i - 1], nodes_[path[i]].object);
    // A module's children are written as its attributes.
    for (const std::string_view store : {"._modules", "._buffers", "._parameters"}) {
      if (!name.ends_with(store) || !step.starts_with("['")) continue;
      name.resize(name.size() - store.size());
      step = "." + step.substr(2, step.size() - 4);
    }
    named += step.empty() ? 0U : 1U;
    name += step;
  }
  return name;
}

std::string last_name_in(std::string_view expression) {
  while (expression.ends_with(']')) expression = expression.substr(0, expression.rfind('['));
  return std::string(expression.substr(expression.rfind('.') + 1));
}

}  // namespace memgauge::bindings
