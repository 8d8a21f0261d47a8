#include "cpython/value_marks.hpp"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "cpython/python_frames.h"
#include "model/ids.hpp"

namespace memgauge::cpython {
namespace {

/// Limits on a look inside containers. `zip` keeps an array three levels down.
constexpr int deepest_search = 4;
constexpr int most_objects_searched = 256;
constexpr int most_items_marked = 4096;
constexpr std::size_t most_containers = 1U << 14U;
constexpr std::size_t least_swept = 1U << 10U;

bool has_array_interface(PyObject* object) {
  static PyObject* const name = PyUnicode_InternFromString("__array__");
  return _PyType_Lookup(Py_TYPE(object), name) != nullptr;
}

bool takes_weak_references(PyObject* object) { return Py_TYPE(object)->tp_weaklistoffset != 0; }

bool is_numpy_scalar(PyObject* object) {
  return has_array_interface(object) && !takes_weak_references(object) && !is_truth_value(object);
}

bool is_list_or_tuple(PyObject* object) { return PyList_Check(object) || PyTuple_Check(object); }

bool is_builtin_iterator(PyObject* object) {
  return PyIter_Check(object) != 0 && !PyGen_Check(object) &&
         PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) == 0;
}

}  // namespace

bool is_truth_value(PyObject* object) {
  return PyBool_Check(object) ||
         std::string_view(Py_TYPE(object)->tp_name).starts_with("numpy.bool");
}

bool Marks::Entry::is_in_use() const {
  return is_array ? !reference().is_none() : Py_REFCNT(reference.ptr()) > 1;
}

struct Marks::Search {
  Marks* marks;
  std::optional<Source>* source;
  bool looks_inside;
  bool is_inside = false;
  int depth = 0;
  int budget = most_objects_searched;
};

bool Marks::is_array(PyObject* object) const {
  if (tensors_->is_tensor(object)) return tensors_->is_on_cpu(object);
  return has_array_interface(object) && takes_weak_references(object);
}

std::vector<std::int64_t> Marks::sizes_of(PyObject* array) const {
  const TensorReader::NoOverrides plain(*tensors_);
  std::vector<std::int64_t> sizes;
  for (const nb::handle size : nb::getattr(array, "shape", nb::tuple())) {
    sizes.push_back(nb::cast<std::int64_t>(size));
  }
  return sizes;
}

void Marks::search(PyObject* object, bool looks_inside, std::optional<Source>& source) {
  Search state{this, &source, looks_inside};
  search(object, state, 0);
}

void Marks::search(PyObject* object, Search& state, int depth) {
  if (object == nullptr || --state.budget < 0) return;
  const auto found = marks_.find(address_of(object));
  if (found != marks_.end() && found->second.is_in_use()) {
    const Entry entry = found->second;
    std::optional<Source>& source = *state.source;
    const bool is_first = !source;
    if (is_first) source = Source{entry.mark, entry.is_array, state.is_inside};
    source->mark.has_invented_length |= entry.mark.has_invented_length;
    if (entry.is_array && is_first) source->integers = sizes_of(object);
    if (!entry.is_array && !source->is_array && PyIndex_Check(object) != 0) {
      source->integers.push_back(PyNumber_AsSsize_t(object, nullptr));
    }
    return;
  }
  const bool is_slice = PySlice_Check(object);
  if (!state.looks_inside || depth >= deepest_search ||
      !(is_slice || is_list_or_tuple(object) || is_builtin_iterator(object)) ||
      Py_TYPE(object)->tp_traverse == nullptr) {
    return;
  }
  const bool was_inside = std::exchange(state.is_inside, state.is_inside || !is_slice);
  const int outer_depth = std::exchange(state.depth, depth + 1);
  Py_TYPE(object)->tp_traverse(
      object,
      [](PyObject* item, void* context) {
        auto& inner = *static_cast<Search*>(context);
        inner.marks->search(item, inner, inner.depth);
        return inner.budget < 0 ? 1 : 0;
      },
      &state);
  state.is_inside = was_inside;
  state.depth = outer_depth;
}

bool Marks::has_invented_length(PyObject* array, const Source& source) const {
  const std::vector<std::int64_t> sizes = sizes_of(array);
  if (source.mark.has_invented_length || sizes.empty()) return source.mark.has_invented_length;
  const bool has_given_length = std::ranges::count(source.integers, sizes.front()) > 0;
  // `zeros(n)` and `rows[:n]`.
  if (!source.is_array) return has_given_length && sizes.front() > 1;
  std::int64_t elements = 1;
  for (const std::int64_t size : source.integers) elements *= size;
  return !source.is_inside && !has_given_length && sizes.front() != elements && sizes.front() != 1;
}

nb::object Marks::derive(PyObject* result, const Source& source) {
  nb::object kept = nb::borrow(result);
  const bool is_new = Py_REFCNT(result) == 2;
  if (PyLong_CheckExact(result) || PyFloat_CheckExact(result)) {
    if (!is_new) kept = nb::steal(memgauge_unshared_number(result));
    if (!kept.is_valid()) throw nb::python_error();
    add(kept.ptr(), false, source.mark);
  } else if (is_new && is_numpy_scalar(result)) {
    add(result, false, source.mark);
  } else if (is_new && is_array(result)) {
    add(result, true, {source.mark.read, has_invented_length(result, source)});
  } else if (is_new && source.is_array && !source.is_inside && is_list_or_tuple(result)) {
    int budget = most_items_marked;
    derive_items(result, source, budget);
  }
  return kept;
}

/// What `tolist`, `shape` or `numpy.where` returns. Nobody else has the container yet.
void Marks::derive_items(PyObject* container, const Source& source, int& budget) {
  note_container(container);
  for (PyObject*& item : std::span(PySequence_Fast_ITEMS(container),
                                   static_cast<std::size_t>(PySequence_Fast_GET_SIZE(container)))) {
    if (--budget < 0) return;
    if (!is_list_or_tuple(item)) {
      const nb::object replaced =
          nb::steal(std::exchange(item, derive(item, source).release().ptr()));
    } else if (Py_REFCNT(item) == 1) {
      derive_items(item, source, budget);
    }
  }
}

void Marks::mark_if_array(PyObject* object, const Mark& mark) {
  if (object != nullptr && is_array(object)) add(object, true, {mark.read});
}

void Marks::note_container(PyObject* object) {
  if (object == nullptr || !is_list_or_tuple(object)) return;
  if (containers_.size() >= most_containers) containers_.clear();
  containers_.insert(address_of(object));
}

void Marks::add(PyObject* object, bool is_array, Mark mark) {
  if (marks_.size() >= next_sweep_) {
    for (auto at = marks_.begin(); at != marks_.end();) {
      at = at->second.is_in_use() ? std::next(at) : marks_.erase(at);
    }
    next_sweep_ = (2 * marks_.size()) + least_swept;
  }
  nb::object reference = is_array ? nb::object(nb::weakref(object)) : nb::borrow(object);
  marks_[address_of(object)] = {std::move(reference), is_array, std::move(mark)};
  if (recent_.size() >= most_containers) recent_.clear();
  recent_.push_back(address_of(object));
}

bool Marks::has_recent() {
  while (!recent_.empty()) {
    const auto found = marks_.find(recent_.back());
    if (found != marks_.end() && found->second.is_in_use()) return true;
    recent_.pop_back();
  }
  return false;
}

}  // namespace memgauge::cpython
