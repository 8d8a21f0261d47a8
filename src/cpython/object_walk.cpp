#include "cpython/object_walk.hpp"

#include <structmember.h>

#include <algorithm>
#include <bit>

#include "cpython/frame_walker.hpp"
#include "model/fraction.hpp"
#include "system/system.hpp"

namespace memgauge::cpython {
namespace {

constexpr std::size_t longest_key = 40;
constexpr std::size_t most_named_steps = 8;

/// A longer container is sampled first. A dictionary may be an object's attributes, all unlike.
constexpr std::size_t longest_short_sequence = 32;
constexpr std::size_t longest_short_dictionary = 512;
constexpr std::size_t first_sample = 8;
/// The first part of anything else.
constexpr std::size_t first_part = 2048;
/// More than the bits of any amount of work.
constexpr unsigned unpromising_delay = 65;
constexpr std::size_t references_per_clock_reading = 256;
/// A long container is read in ever larger parts, so that it cannot use up the whole search.
constexpr std::size_t part_growth = 4;
constexpr Fraction promising_part{1, 8};

/// Stops when `visit` returns false, and then returns false too.
template <class Visitor>
bool traverse(nb::handle object, Visitor visit) {
  if (PyObject_IS_GC(object.ptr()) == 0 || Py_TYPE(object.ptr())->tp_traverse == nullptr)
    return true;
  const visitproc relay = [](PyObject* referent, void* context) {
    return referent == nullptr || (*static_cast<Visitor*>(context))(referent) ? 0 : 1;
  };
  return Py_TYPE(object.ptr())->tp_traverse(object.ptr(), relay, &visit) == 0;
}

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

std::optional<SourceLine> constructor_of(nb::handle object) {
  static PyObject* const name = PyUnicode_InternFromString("__init__");
  PyObject* const function = _PyType_Lookup(Py_TYPE(object.ptr()), name);
  if (function == nullptr || !PyFunction_Check(function)) return std::nullopt;
  const auto* const code = reinterpret_cast<PyCodeObject*>(PyFunction_GetCode(function));
  return SourceLine{to_utf8(code->co_filename), static_cast<std::uint32_t>(code->co_firstlineno),
                    ""};
}

std::size_t length_of(nb::handle object) {
  PyObject* const it = object.ptr();
  Py_ssize_t length = 0;
  if (PyDict_Check(it)) length = PyDict_Size(it);
  if (PyAnySet_Check(it)) length = PySet_Size(it);
  if (PyList_Check(it) || PyTuple_Check(it) || has_base_named(object, "collections.deque")) {
    length = Py_SIZE(it);
  }
  return static_cast<std::size_t>(length);
}

bool has_base_named(nb::handle object, std::string_view name) {
  for (PyTypeObject* type = Py_TYPE(object.ptr()); type != nullptr; type = type->tp_base) {
    if (type->tp_name == name) return true;
  }
  return false;
}

void for_each_referent(nb::handle object, const std::function<void(PyObject*)>& visit) {
  traverse(object, [&visit](PyObject* referent) {
    visit(referent);
    return true;
  });
}

ObjectWalk::ObjectWalk(Limits limits)
    : limits_(limits),
      cpu_deadline_(system::thread_cpu_time() + limits.time),
      earliest_deadline_(std::chrono::steady_clock::now() + limits.time) {}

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
  if (is_full() || (!is_graph && PyObject_IS_GC(object.ptr()) == 0)) return;
  const auto [at, is_new] = seen_.try_emplace(object.ptr(), static_cast<Index>(nodes_.size()));
  if (is_new) {
    nodes_.push_back({.object = nb::borrow(object),
                      .parent = parent,
                      .crowd = parent == no_parent ? std::uint8_t{0} : nodes_[parent].crowd,
                      .is_graph = is_graph});
  } else if (const Index index = at->second; index != no_parent && parent != no_parent) {
    ++nodes_[index].met;
    if (seconds_.size() < limits_.second_references && !is_graph &&
        nodes_[index].parent != parent && !leads_everywhere(object)) {
      seconds_.push_back({index, parent});
    }
  }
}

void ObjectWalk::exclude(nb::handle object) { seen_.try_emplace(object.ptr(), no_parent); }

void ObjectWalk::admit(nb::handle object) {
  if (const auto at = seen_.find(object.ptr()); at != seen_.end() && at->second == no_parent)
    seen_.erase(at);
}

/// The wall's clock is much cheaper to read, and never runs slower than the processor's.
bool ObjectWalk::is_out_of_time() {
  const auto now = std::chrono::steady_clock::now();
  if (now < earliest_deadline_) return false;
  earliest_deadline_ = now + (cpu_deadline_ - system::thread_cpu_time());
  return earliest_deadline_ <= now;
}

bool ObjectWalk::spend(std::size_t references) {
  if (is_stopped_ || references > limits_.references - references_) {
    is_stopped_ = true;
    return false;
  }
  references_ += references;
  if (references_ >= next_clock_reading_) {
    next_clock_reading_ = references_ + references_per_clock_reading;
    is_stopped_ = is_out_of_time();
  }
  return !is_stopped_;
}

bool ObjectWalk::for_each_referent(nb::handle object, const std::function<void(PyObject*)>& visit) {
  return spend() && traverse(object, [&](PyObject* referent) {
           visit(referent);
           return spend();
         });
}

void ObjectWalk::expand(Index index, const std::function<void(PyObject*)>& see) {
  const nb::handle object = nodes_[index].object;
  const std::size_t from = nodes_[index].followed;
  // A promising container goes on in small parts, so that the items taken are also looked into.
  std::size_t until = from == 0 ? first_part : part_growth * from;
  if (nodes_[index].is_promising)
    until = from + std::max<std::size_t>(first_part, promising_part.of(from));
  if (const std::size_t length = from == 0 ? length_of(object) : 0;
      length > (PyDict_Check(object.ptr()) ? longest_short_dictionary : longest_short_sequence)) {
    until = first_sample;
    const auto crowd = static_cast<unsigned>(std::bit_width(length)) + nodes_[index].crowd;
    nodes_[index].crowd = static_cast<std::uint8_t>(std::min(crowd, 255U));
    // A list is traversed from its end, but a buffer of fixed length fills from its start.
    PyObject* const first = PyList_Check(object.ptr()) ? PyList_GET_ITEM(object.ptr(), 0) : nullptr;
    if (first != nullptr) add(first, index);
  }
  std::size_t position = 0;
  const bool is_whole = traverse(object, [&](PyObject* next) {
    if (position >= from) {
      if (position >= until || is_full() || !spend()) return false;
      if (see) see(next);
      add(next, index);
    }
    ++position;
    return true;
  });
  nodes_[index].followed = static_cast<std::uint32_t>(position);
  nodes_[index].progress = is_whole ? Progress::done : Progress::partly_expanded;
  if (!is_whole) postpone(index, position);
}

/// Promising places come first. Work is shared evenly among variables, and a container's share
/// among its items.
void ObjectWalk::postpone(Index index, std::size_t work) {
  const Index parent = nodes_[index].parent;
  const unsigned crowd = parent == no_parent ? 0 : nodes_[parent].crowd;
  const unsigned delay = nodes_[index].is_promising ? 0 : unpromising_delay + crowd;
  postponed_.emplace(delay + static_cast<unsigned>(std::bit_width(work)), index);
}

void ObjectWalk::mark_promising(Index index) {
  last_promising_ = references_;
  for (; index != no_parent && !nodes_[index].is_promising; index = nodes_[index].parent) {
    nodes_[index].is_promising = true;
    if (nodes_[index].progress == Progress::partly_expanded) urgent_.push_back(index);
  }
}

std::optional<ObjectWalk::Index> ObjectWalk::take_next() {
  if (!urgent_.empty()) {
    const Index index = urgent_.back();
    urgent_.pop_back();
    return index;
  }
  if (next_ < nodes_.size()) return next_++;
  if (postponed_.empty() || is_full()) return std::nullopt;
  const Index index = postponed_.top().second;
  postponed_.pop();
  return index;
}

void ObjectWalk::run(const Visit& visit, const Visit& resume, std::size_t patience) {
  const std::size_t start = last_promising_ = references_;
  while (references_ - last_promising_ < std::max(patience, last_promising_ - start)) {
    const std::optional<Index> index = take_next();
    if (!index || !spend()) return;
    if (nodes_[*index].progress == Progress::partly_expanded) {
      resume(*index);
    } else if (nodes_[*index].progress == Progress::unvisited) {
      nodes_[*index].progress = Progress::done;
      visit(*index);
    }
  }
  for (; next_ < nodes_.size(); ++next_) postpone(next_, patience);
}

void ObjectWalk::run(const Visit& visit) {
  run(visit, [this](Index index) { expand(index); });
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

}  // namespace memgauge::cpython
