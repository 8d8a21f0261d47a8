#include "bindings/dataset_search.hpp"

#include "bindings/frame_walker.hpp"
#include "bindings/torch_objects.hpp"

namespace memgauge::bindings {
namespace {

constexpr ObjectWalk::Limits limits{10'000, std::chrono::milliseconds(50)};
constexpr std::size_t shortest_container = 1000;

/// Where the object's class is written, if that is in Python.
std::optional<SourceLine> constructor_of(nb::handle object) {
  static PyObject* const name = PyUnicode_InternFromString("__init__");
  PyObject* const function = _PyType_Lookup(Py_TYPE(object.ptr()), name);
  if (function == nullptr || !PyFunction_Check(function)) return std::nullopt;
  const auto* const code = reinterpret_cast<PyCodeObject*>(PyFunction_GetCode(function));
  return SourceLine{to_utf8(code->co_filename), static_cast<std::uint32_t>(code->co_firstlineno),
                    ""};
}

}  // namespace

bool is_parallel_loader(nb::handle object) {
  if (!has_base_named(object, "DataLoader")) return false;
  const nb::object workers = own_attribute(object, "num_workers");
  return workers.is_valid() && PyLong_Check(workers.ptr()) && PyObject_IsTrue(workers.ptr()) == 1;
}

std::optional<monitor::HolderSeen> find_dataset_container(nb::handle loader,
                                                          const std::string& name) {
  const nb::object dataset = own_attribute(loader, "dataset");
  if (!dataset.is_valid()) return std::nullopt;
  ObjectWalk walk(limits);
  walk.add_root(dataset, name + ".dataset");
  std::size_t most = 0;
  ObjectWalk::Index longest = 0;
  walk.run([&](ObjectWalk::Index index) {
    const nb::handle object = walk.nodes()[index].object;
    const std::size_t length = length_of(object);
    if (length < shortest_container) {
      if (ObjectWalk::leads_everywhere(object)) return;
      for_each_referent(object, [&](PyObject* next) { walk.add(next, index); });
    } else if (length > most && !walk.name_of(index).ends_with(".indices")) {
      most = length;
      longest = index;
    }
  });
  if (most == 0) return std::nullopt;
  monitor::HolderSeen holder;
  holder.name = walk.name_of(longest);
  holder.variable = last_name_in(longest == 0 ? name : holder.name);
  holder.how = event::Hold::dataset;
  holder.items = most;
  for (auto at = walk.nodes()[longest].parent; at != ObjectWalk::no_parent;
       at = walk.nodes()[at].parent) {
    if (auto line = constructor_of(walk.nodes()[at].object))
      holder.near.push_back(std::move(*line));
  }
  return holder;
}

}  // namespace memgauge::bindings
