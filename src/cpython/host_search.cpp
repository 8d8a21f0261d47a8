#include "cpython/host_search.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "cpython/frame_walker.hpp"
#include "cpython/retainers.hpp"
#include "cpython/torch_objects.hpp"

namespace memgauge::cpython {
namespace {

/// References without a find before the next kind of place has its turn.
constexpr std::size_t patience_with_users_objects = 200'000;
/// An array's attributes are read after its container's part ends, so they are paid for ahead.
constexpr std::size_t references_per_array = 8;
constexpr std::size_t most_host_holders = 5;

/// Such as the pixels of a Matplotlib figure. The classes that Python itself defines are left out,
/// since a mapped file or a view owns no memory, and so are arrays, which are counted apart.
bool is_extension_buffer(PyObject* object) {
  return PyObject_CheckBuffer(object) != 0 &&
         (Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE) != 0 && !PyBytes_Check(object) &&
         !PyByteArray_Check(object) && !has_base_named(object, "mmap.mmap");
}

/// The containers in modules and their classes that are longer than at the first search, as
/// pyplot's list of figures may be. To walk all that modules hold would take too long.
Scopes::Variables find_growing_registries() {
  // By address, which is only a key. Never destroyed, and guarded by the GIL.
  static auto* const first_lengths = new std::unordered_map<PyObject*, std::size_t>;
  Scopes::Variables growing;
  const auto check = [&](nb::handle owner, nb::handle key, nb::handle value) {
    const std::size_t length = length_of(value);
    if (length == 0 || PyTuple_Check(value.ptr()) || !PyUnicode_Check(key.ptr()) ||
        value.ptr() == PyImport_GetModuleDict())
      return;
    if (first_lengths->try_emplace(value.ptr(), length).first->second >= length ||
        to_utf8(key.ptr()).starts_with("__"))
      return;
    growing.emplace_back(to_utf8(owner.ptr()) + "." + to_utf8(key.ptr()), nb::borrow(value));
  };
  for (const auto [name, module] : nb::borrow<nb::dict>(PyImport_GetModuleDict())) {
    if (!PyUnicode_Check(name.ptr()) || !PyModule_Check(module.ptr())) continue;
    for (const auto [key, value] : nb::borrow<nb::dict>(PyModule_GetDict(module.ptr()))) {
      check(name, key, value);
      PyObject* const attributes = PyType_Check(value.ptr()) && PyUnicode_Check(key.ptr())
                                       ? reinterpret_cast<PyTypeObject*>(value.ptr())->tp_dict
                                       : nullptr;
      if (attributes == nullptr) continue;
      for (const auto [attribute, item] : nb::borrow<nb::dict>(attributes))
        check(key, attribute, item);
    }
  }
  return growing;
}

/// Of an object that holds no others. One that has several owners is shared between them.
std::uint64_t size_of_leaf(nb::handle object) {
  PyObject* const it = object.ptr();
  Py_ssize_t size = Py_TYPE(it)->tp_basicsize;
  if (PyUnicode_Check(it)) size += PyUnicode_GET_LENGTH(it);
  if (PyBytes_Check(it) || PyByteArray_Check(it)) size += Py_SIZE(it);
  if (is_extension_buffer(it)) {
    Py_buffer view;
    if (PyObject_GetBuffer(it, &view, PyBUF_FULL_RO) == 0) {
      size += view.len;
      PyBuffer_Release(&view);
    }
    PyErr_Clear();
  }
  return static_cast<std::uint64_t>(size / std::max<Py_ssize_t>(Py_REFCNT(it), 1));
}

/// Growth shows between two searches, so a container that one of them saw only in part would seem
/// to grow or shrink.
void forget_unfinished(const ObjectWalk& walk, std::vector<Retainer>& retainers) {
  const auto& nodes = walk.nodes();
  std::vector<bool> is_unfinished(nodes.size());
  for (std::size_t i = nodes.size(); i-- > 0;) {
    if (nodes[i].progress != ObjectWalk::Progress::done) is_unfinished[i] = true;
    const ObjectWalk::Index parent = nodes[i].parent;
    // The object that owns a long container answers only for its other attributes.
    if (is_unfinished[i] && parent != ObjectWalk::no_parent &&
        (nodes[parent].crowd > 0 || nodes[i].crowd == 0)) {
      is_unfinished[parent] = true;
    }
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].parent != ObjectWalk::no_parent && is_unfinished[nodes[i].parent]) {
      is_unfinished[i] = true;
    }
  }
  std::erase_if(retainers, [&](const Retainer& retainer) { return is_unfinished[retainer.at]; });
}

}  // namespace

void find_host_holders(const Scopes& scopes, ObjectWalk::Limits limits,
                       monitor::InspectionResult& found) {
  limits.second_references = 0;
  ObjectWalk walk(limits);
  std::vector<Retainer> retainers;
  std::unordered_set<PyObject*> counted;
  const auto expand = [&](ObjectWalk::Index index) {
    std::uint64_t bytes = 0;
    std::vector<nb::object> arrays;
    walk.expand(index, [&](PyObject* next) {
      bytes += sizeof(void*) + (PyObject_IS_GC(next) == 0 ? size_of_leaf(next) : 0);
      if (!is_array(next)) return;
      arrays.push_back(nb::borrow(next));
      walk.spend(references_per_array);
    });
    for (const nb::object& array : arrays) {
      const nb::object owner = base_of(array);
      if (is_array(owner) && counted.insert(owner.ptr()).second) {
        bytes += nb::cast<std::uint64_t>(owner.attr("nbytes"));
      }
    }
    retainers.push_back({index, bytes});
  };
  const auto visit = [&](ObjectWalk::Index index) {
    const nb::handle object = walk.nodes()[index].object;
    if (ObjectWalk::leads_everywhere(object)) return;
    expand(index);
    retainers.back().bytes += static_cast<std::uint64_t>(Py_TYPE(object.ptr())->tp_basicsize);
  };
  for (const nb::object& each : scopes.excluded) walk.exclude(each);
  const Scopes::Variables registries = find_growing_registries();
  for (const Scopes::Variables* variables :
       {&scopes.users, &scopes.outputs, &registries, &scopes.libraries}) {
    walk.add_roots(*variables);
    walk.run(visit, expand,
             variables == &scopes.libraries ? ObjectWalk::endless : patience_with_users_objects);
  }
  if (walk.is_exhausted()) {
    forget_unfinished(walk, retainers);
    found.host_search_gave_up_after = walk.references_followed();
  }
  for (monitor::HolderSeen& holder : name_holders(walk, std::move(retainers), most_host_holders)) {
    found.holders.push_back(std::move(holder));
  }
}

}  // namespace memgauge::cpython
