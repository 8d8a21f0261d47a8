#include "bindings/holder_search.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "bindings/frame_walker.hpp"
#include "bindings/holdings.hpp"

namespace memgauge::bindings {
namespace {

using Index = ObjectWalk::Index;

constexpr ObjectWalk::Limits search_limits{2'000'000, std::chrono::seconds(2)};
constexpr std::size_t most_holders = 5;

bool is_array(nb::handle object) {
  return std::string_view(Py_TYPE(object.ptr())->tp_name) == "numpy.ndarray";
}

/// The array that owns the memory, or whatever that one was made from.
nb::object base_of(nb::handle array) {
  nb::object owner = nb::borrow(array);
  while (is_array(owner)) {
    nb::object base = attribute_of(owner, "base");
    if (!base.is_valid()) break;
    owner = std::move(base);
  }
  return owner;
}

std::string type_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

class TensorSearch {
 public:
  TensorSearch(TorchObjects& torch, monitor::Suspects suspects)
      : torch_(&torch), missing_(std::move(suspects)) {
    for (const auto& [address, suspect] : missing_) wanted_bytes_ += suspect.size;
  }

  /// From the nearest names to the farthest, and no further than it takes.
  std::vector<monitor::HolderSeen> run(const Scopes& scopes) {
    for (const nb::object& globals : scopes.globals) walk_.exclude(globals);
    walk_.add_roots(scopes.users);
    walk();
    if (!has_enough()) {
      walk_.add_roots(scopes.libraries);
      walk();
    }
    if (!has_enough()) walk_everything();
    if (!has_enough() && !walk_.is_exhausted()) {
      if (auto cycle = walk_unnamed()) return {std::move(*cycle)};
    }
    // What a few scattered variables hold is not the growth, only its newest items.
    auto holders = name_holders(walk_, holdings_, most_holders);
    std::erase_if(holders, [this](const auto& holder) { return holder.bytes < wanted_bytes_ / 5; });
    return holders;
  }

 private:
  [[nodiscard]] bool has_enough() const { return found_bytes_ >= wanted_bytes_ / 10 * 7; }

  void walk() {
    walk_.run([this](Index index) { visit(index); });
  }

  void walk_everything() {
    defers_ = false;
    for (const Index index : deferred_) expand(index);
    for (const auto [name, module] : nb::borrow<nb::dict>(PyImport_GetModuleDict())) {
      if (PyUnicode_Check(name.ptr())) walk_.add_root(module, to_utf8(name.ptr()));
    }
    walk();
  }

  void visit(Index index) {
    const nb::handle object = walk_.nodes()[index].object;
    if (walk_.nodes()[index].is_graph) {
      for (const nb::object& saved : torch_->saved_by(object)) walk_.add(saved, index);
      for (const nb::object& next : TorchObjects::next_nodes(object)) walk_.add(next, index, true);
    } else if (torch_->is_tensor(object)) {
      visit_tensor(index, object);
    } else if (defers_ && (ObjectWalk::leads_everywhere(object) || torch_->is_optimizer(object))) {
      // An optimizer is the shortest way to a parameter, but a model has the better name for it.
      deferred_.push_back(index);
      return;
    }
    expand(index);
  }

  void visit_tensor(Index index, nb::handle tensor) {
    if (const auto suspect = missing_.extract(torch_->storage_address(tensor))) {
      const auto [site, size] = suspect.mapped();
      holdings_.push_back({index, size, site, torch_->bytes_in_view(tensor) < size / 4});
      found_bytes_ += size;
    }
    if (const nb::object node = torch_->graph_of(tensor); node.is_valid())
      walk_.add(node, index, true);
    if (const nb::object gradient = torch_->gradient_of(tensor); gradient.is_valid()) {
      walk_.add(gradient, index);
    }
  }

  void expand(Index index) {
    // These hold tensors without telling the collector.
    std::vector<nb::object> opaque;
    for_each_referent(walk_.nodes()[index].object, [&](PyObject* next) {
      if (next == cycle_start_ && !cycle_end_) cycle_end_ = index;
      if (is_array(next) || TorchObjects::is_saved_tensor(next)) opaque.push_back(nb::borrow(next));
      walk_.add(next, index);
    });
    for (const nb::object& box : opaque) {
      for (const nb::object& inner :
           is_array(box) ? std::vector{base_of(box)} : TorchObjects::contents_of(box)) {
        walk_.add(inner, index);
      }
    }
  }

  /// Objects that no name leads to. As in the collector itself, one with more references than
  /// these objects account for is held from outside Python, and the rest are garbage.
  std::optional<monitor::HolderSeen> walk_unnamed() {
    const nb::object all = nb::module_::import_("gc").attr("get_objects")();
    std::unordered_map<PyObject*, Py_ssize_t> outside;
    std::vector<PyObject*> unnamed;
    for (const nb::handle object : nb::borrow<nb::list>(all)) {
      if (walk_.has_seen(object.ptr()) || unnamed.size() > search_limits.objects) continue;
      outside[unnamed.emplace_back(object.ptr())] = Py_REFCNT(object.ptr()) - 1;
    }
    for (PyObject* const object : unnamed) {
      for_each_referent(object, [&outside](PyObject* next) {
        if (const auto at = outside.find(next); at != outside.end()) --at->second;
      });
    }
    for (PyObject* const object : unnamed) {
      // A tensor that only C++ holds would name nothing.
      if (outside[object] <= 0) continue;
      if (torch_->is_tensor(object)) {
        walk_.exclude(object);
      } else {
        walk_.add_root(object, "<" + type_name(object) + " held by native code>");
      }
    }
    walk();
    return has_enough() ? std::nullopt : walk_garbage(unnamed);
  }

  std::optional<monitor::HolderSeen> walk_garbage(std::vector<PyObject*>& unnamed) {
    // An instance that has tensors as attributes says the most.
    std::ranges::stable_partition(unnamed, [this](PyObject* object) {
      if ((Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0) return false;
      bool has_tensor = false;
      const auto check = [&](PyObject* value) { has_tensor |= torch_->is_tensor(value); };
      for_each_referent(object, [&](PyObject* next) {
        PyDict_Check(next) ? for_each_referent(next, check) : check(next);
      });
      return has_tensor;
    });
    const std::size_t first = holdings_.size();
    monitor::HolderSeen cycle;
    cycle.how = event::Hold::cycle;
    std::pair<bool, std::uint64_t> best{false, 0};
    for (PyObject* const object : unnamed) {
      if (walk_.has_seen(object) || torch_->is_tensor(object)) continue;
      const std::uint64_t before = found_bytes_;
      cycle_start_ = object;
      cycle_end_.reset();
      walk_.add_root(object, type_name(object));
      walk();
      const std::pair rank(cycle_end_.has_value(), found_bytes_ - before);
      if (rank.second == 0 || rank <= best) continue;
      best = rank;
      cycle.name = cycle_end_ ? walk_.name_of(*cycle_end_) + walk_.step_from(*cycle_end_, object)
                              : type_name(object);
    }
    for (std::size_t i = first; i < holdings_.size(); ++i) {
      cycle.bytes += holdings_[i].bytes;
      cycle.sites[holdings_[i].site] += holdings_[i].bytes;
    }
    holdings_.resize(first);
    return cycle.bytes >= wanted_bytes_ / 2 ? std::optional(cycle) : std::nullopt;
  }

  TorchObjects* torch_;
  monitor::Suspects missing_;
  std::uint64_t wanted_bytes_ = 0;
  std::uint64_t found_bytes_ = 0;
  ObjectWalk walk_{search_limits};
  std::vector<Holding> holdings_;
  bool defers_ = true;
  std::vector<Index> deferred_;
  PyObject* cycle_start_ = nullptr;
  std::optional<Index> cycle_end_;
};

/// Of an object that holds no others. One that has several owners is shared between them.
std::uint64_t size_of_leaf(nb::handle object) {
  PyObject* const it = object.ptr();
  Py_ssize_t size = Py_TYPE(it)->tp_basicsize;
  if (PyUnicode_Check(it)) size += PyUnicode_GET_LENGTH(it);
  if (PyBytes_Check(it) || PyByteArray_Check(it)) size += Py_SIZE(it);
  return static_cast<std::uint64_t>(size / std::max<Py_ssize_t>(Py_REFCNT(it), 1));
}

}  // namespace

std::vector<monitor::HolderSeen> find_tensor_holders(TorchObjects& torch, const Scopes& scopes,
                                                     const monitor::Suspects& suspects) {
  return TensorSearch(torch, suspects).run(scopes);
}

std::vector<monitor::HolderSeen> find_host_holders(const Scopes& scopes) {
  ObjectWalk walk(search_limits);
  std::vector<Holding> holdings;
  std::unordered_set<PyObject*> counted;
  const auto visit = [&](Index index) {
    const nb::handle object = walk.nodes()[index].object;
    if (ObjectWalk::leads_everywhere(object)) return;
    auto bytes = static_cast<std::uint64_t>(Py_TYPE(object.ptr())->tp_basicsize);
    std::vector<nb::object> arrays;
    for_each_referent(object, [&](PyObject* next) {
      bytes += sizeof(void*) + (PyObject_IS_GC(next) == 0 ? size_of_leaf(next) : 0);
      if (is_array(next)) arrays.push_back(nb::borrow(next));
      walk.add(next, index);
    });
    for (const nb::object& array : arrays) {
      const nb::object owner = base_of(array);
      if (is_array(owner) && counted.insert(owner.ptr()).second) {
        bytes += nb::cast<std::uint64_t>(owner.attr("nbytes"));
      }
    }
    holdings.push_back({index, bytes});
  };
  for (const nb::object& globals : scopes.globals) walk.exclude(globals);
  for (const Scopes::Variables* variables : {&scopes.users, &scopes.libraries}) {
    walk.add_roots(*variables);
    walk.run(visit);
  }
  return name_holders(walk, std::move(holdings), most_holders);
}

}  // namespace memgauge::bindings
