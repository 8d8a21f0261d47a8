#include "cpython/holder_search.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "cpython/frame_walker.hpp"
#include "cpython/host_search.hpp"
#include "cpython/retainers.hpp"
#include "model/fraction.hpp"

namespace memgauge::cpython {
namespace {

using Index = ObjectWalk::Index;

/// Of the growing bytes. The rest is often temporaries, which a longer search would not find.
constexpr Fraction enough_found{7, 10};
constexpr Fraction least_holder_share{1, 5};
constexpr std::uint64_t convincing_blocks = 1000;
/// A view of less than this keeps mostly memory that nobody uses.
constexpr Fraction small_view_share{1, 4};

/// Of a look's two seconds, the rest is for finding models, naming holders and letting go.
constexpr ObjectWalk::Limits search_limits{2'000'000, 20'000'000, std::chrono::milliseconds(1200),
                                           1'000'000};
/// References without a find before the next kind of place has its turn. Modules have very many.
constexpr std::size_t patience_with_variables = 200'000;
constexpr std::size_t patience_with_modules = 4'000'000;
constexpr std::size_t most_holders = 5;

std::string class_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

/// Every object that the collector knows, unless the walk cannot afford them.
std::optional<nb::list> list_all_objects(ObjectWalk& walk) {
  // The call cannot be stopped halfway, so it is paid for first. An object costs it less than a
  // reference costs the walk.
  const nb::object blocks = nb::module_::import_("sys").attr("getallocatedblocks")();
  if (!walk.spend(nb::cast<std::size_t>(blocks) / 2)) return std::nullopt;
  return nb::borrow<nb::list>(nb::module_::import_("gc").attr("get_objects")());
}

bool is_plain_container(PyObject* object) {
  return PyList_CheckExact(object) || PyDict_CheckExact(object) || PySet_CheckExact(object);
}

/// Walks the program's objects until it has found most of the growing blocks.
class TensorSearch {
 public:
  TensorSearch(TorchObjects& torch, const monitor::InspectionRequest& request,
               ObjectWalk::Limits limits)
      : torch_(&torch),
        growing_(&request.growing_blocks),
        wants_minor_holders_(request.wants_minor_holders),
        walk_(limits) {
    for (const auto& [address, growing] : *growing_) wanted_bytes_ += growing.weight;
  }

  /// From the likeliest places to the least likely, and no further than it takes.
  std::vector<monitor::HolderSeen> run(const Scopes& scopes) {
    for (const nb::object& each : scopes.excluded) walk_.exclude(each);
    for (const Scopes::Variables* variables :
         {&scopes.users, &scopes.outputs, &scopes.libraries, &scopes.last_errors}) {
      if (is_settled()) break;
      walk_.add_roots(*variables);
      walk(patience_with_variables);
    }
    if (!is_settled()) walk_modules();
    if (!has_enough()) walk_comprehensions(scopes);
    if (!has_enough()) walk();
    const auto cycle = has_enough() || walk_.is_exhausted() ? std::nullopt : walk_unnamed();
    if (cycle && !wants_minor_holders_) return {*cycle};
    auto holders = name_block_holders(walk_, retainers_, comprehensions_, most_holders);
    std::erase_if(holders, [this](const auto& holder) { return holder.bytes < least_share(); });
    for (monitor::HolderSeen& holder : holders) {
      // What has no name now may have one later.
      holder.is_provisional |= holder.name.starts_with('<') || gave_up();
    }
    if (cycle) holders.push_back(*cycle);
    return holders;
  }

  [[nodiscard]] bool gave_up() const { return !has_enough() && walk_.is_exhausted(); }
  [[nodiscard]] std::size_t references_followed() const { return walk_.references_followed(); }

 private:
  [[nodiscard]] bool has_enough() const { return found_bytes_ >= enough_found.of(wanted_bytes_); }

  /// What a few scattered variables hold is not the growth, only its newest items. Very many
  /// blocks in one place are, even if there was no time for the rest.
  [[nodiscard]] std::uint64_t least_share() const {
    if (wants_minor_holders_) return 1;
    const std::uint64_t share = least_holder_share.of(wanted_bytes_);
    return gave_up() ? std::min(share, wanted_bytes_ / growing_->size() * convincing_blocks)
                     : share;
  }

  /// A batch may have most of a young buffer's items, but their counts of references betray it.
  [[nodiscard]] bool is_settled() const {
    if (!has_enough()) return false;
    std::uint64_t shared = 0;
    for (const Retainer& retainer : retainers_) {
      shared += !retainer.is_repeat && has_unseen_owner(retainer.at) ? retainer.bytes : 0;
    }
    return shared <= found_bytes_ / 2;
  }

  /// Of a tensor, or of the small item that it is in.
  [[nodiscard]] bool has_unseen_owner(Index index) const {
    constexpr int deepest_item = 3;
    constexpr std::size_t longest_item = 16;
    for (int depth = 0; depth < deepest_item; ++depth) {
      const ObjectWalk::Node& node = walk_.nodes()[index];
      if (node.parent == ObjectWalk::no_parent || walk_.nodes()[node.parent].is_graph ||
          PyList_Check(node.object.ptr()) || length_of(node.object) > longest_item) {
        return false;
      }
      // One of them is the walk's own.
      if (std::cmp_greater(Py_REFCNT(node.object.ptr()) - 1, node.met)) return true;
      index = node.parent;
    }
    return false;
  }

  void walk(std::size_t patience = ObjectWalk::endless) {
    walk_.run([this](Index index) { visit(index); }, [this](Index index) { expand(index); },
              patience);
  }

  void walk_modules() {
    defers_ = false;
    for (const Index index : deferred_) expand(index);
    for (const auto [name, module] : nb::borrow<nb::dict>(PyImport_GetModuleDict())) {
      if (PyUnicode_Check(name.ptr())) walk_.add_root(module, to_utf8(name.ptr()));
    }
    walk(patience_with_modules);
  }

  /// Until it ends, only its frame's stack holds a comprehension's result. A running frame does not
  /// say how much of its stack is in use, so an address counts only if a living object has it.
  void walk_comprehensions(const Scopes& scopes) {
    const std::size_t known = walk_.nodes().size();
    tsl::robin_map<std::uint64_t, std::optional<std::size_t>, ObjectWalk::Hash> operands;
    for (const auto& [address, line] : scopes.operands) operands.try_emplace(address, line);
    if (const auto all = list_all_objects(walk_)) {
      for (const nb::handle object : *all) {
        const auto operand =
            operands.find(std::uint64_t{reinterpret_cast<std::uintptr_t>(object.ptr())});
        if (operand == operands.end() || !is_plain_container(object.ptr()) ||
            walk_.has_seen(object.ptr())) {
          continue;
        }
        if (const auto line = operand->second) {
          comprehensions_[static_cast<Index>(walk_.nodes().size())] = scopes.running[*line];
        }
        walk_.add_root(object, "<" + class_name(object) + " comprehension>");
      }
    }
    if (walk_.nodes().size() > known) walk(patience_with_variables);
  }

  void visit(Index index) {
    const nb::handle object = walk_.nodes()[index].object;
    if (walk_.nodes()[index].is_graph) {
      for (const TorchObjects::Saved& saved : torch_->saved_by(object))
        walk_.add(saved.value, index);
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
    if (const auto growing = growing_->find(torch_->storage_address(tensor));
        growing != growing_->end()) {
      const auto [site, size, weight] = growing->second;
      const bool is_repeat = !found_.insert(growing->first).second;
      retainers_.push_back(
          {.at = index,
           .bytes = weight,
           .site = site,
           .is_small_view = torch_->bytes_in_view(tensor) < small_view_share.of(size),
           .is_repeat = is_repeat,
           .block = growing->first});
      found_bytes_ += is_repeat ? 0 : weight;
      walk_.mark_promising(index);
    }
    if (const nb::object node = torch_->graph_of(tensor); node.is_valid())
      walk_.add(node, index, true);
    if (const nb::object gradient = torch_->gradient_of(tensor); gradient.is_valid()) {
      walk_.admit(gradient);  // It may have been taken for a tensor that only C++ holds.
      walk_.add(gradient, index);
    }
  }

  void expand(Index index) {
    // These hold tensors without telling the collector.
    std::vector<nb::object> opaque;
    walk_.expand(index, [&](PyObject* next) {
      if (next == cycle_start_ && !cycle_end_) cycle_end_ = index;
      if (const auto known = first_garbage_ ? walk_.find(next) : std::nullopt) {
        leads_to_garbage_ |= known >= first_garbage_ && walk_.nodes()[*known].is_promising;
      }
      if (is_array(next) || TorchObjects::is_saved_tensor(next)) opaque.push_back(nb::borrow(next));
    });
    for (const nb::object& box : opaque) {
      if (!walk_.spend()) return;
      for (const nb::object& inner :
           is_array(box) ? std::vector{base_of(box)} : TorchObjects::contents_of(box)) {
        walk_.add(inner, index);
      }
    }
  }

  /// Objects that no name leads to. As in the collector itself, one with more references than
  /// these objects account for is held from outside Python, and the rest are garbage.
  std::optional<monitor::HolderSeen> walk_unnamed() {
    const auto all = list_all_objects(walk_);
    if (!all) return std::nullopt;
    tsl::robin_map<PyObject*, Py_ssize_t, ObjectWalk::Hash> outside;
    std::vector<PyObject*> unnamed;
    for (const nb::handle object : *all) {
      if (!walk_.spend()) return std::nullopt;
      if (walk_.has_seen(object.ptr())) continue;
      outside[unnamed.emplace_back(object.ptr())] = Py_REFCNT(object.ptr()) - 1;
    }
    for (PyObject* const object : unnamed) {
      // With only some references counted, garbage would seem to be held.
      if (!walk_.for_each_referent(object, [&outside](PyObject* next) {
            if (const auto at = outside.find(next); at != outside.end()) --at.value();
          })) {
        return std::nullopt;
      }
    }
    for (PyObject* const object : unnamed) {
      // A tensor that only C++ holds would name nothing.
      if (!walk_.spend()) return std::nullopt;
      if (outside[object] <= 0) continue;
      if (torch_->is_tensor(object)) {
        walk_.exclude(object);
      } else if (is_plain_container(object)) {
        // Most likely `list()` or the like is still filling it.
        walk_.add_root(object, "<unnamed " + class_name(object) + ">");
      } else {
        walk_.add_root(object, "<" + class_name(object) + " held by native code>");
      }
    }
    walk();
    return has_enough() || walk_.is_exhausted() ? std::nullopt : walk_garbage(unnamed);
  }

  std::optional<monitor::HolderSeen> walk_garbage(std::vector<PyObject*>& unnamed) {
    first_garbage_ = static_cast<Index>(walk_.nodes().size());
    // An instance says more than a container, and one that has tensors as attributes the most.
    std::ranges::stable_partition(unnamed, [](PyObject* object) {
      return (Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE) != 0;
    });
    std::ranges::stable_partition(unnamed, [this](PyObject* object) {
      if ((Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0) return false;
      bool has_tensor = false;
      const auto check = [&](PyObject* value) { has_tensor |= torch_->is_tensor(value); };
      walk_.for_each_referent(object, [&](PyObject* next) {
        PyDict_Check(next) ? void(walk_.for_each_referent(next, check)) : check(next);
      });
      return has_tensor;
    });
    const std::size_t first = retainers_.size();
    monitor::HolderSeen cycle;
    cycle.how = event::Hold::cycle;
    std::pair<bool, std::uint64_t> best{false, 0};
    for (PyObject* const object : unnamed) {
      if (walk_.is_exhausted()) break;
      if (walk_.has_seen(object) || torch_->is_tensor(object)) continue;
      const std::uint64_t before = found_bytes_;
      cycle_start_ = object;
      cycle_end_.reset();
      leads_to_garbage_ = false;
      walk_.add_root(object, class_name(object));
      walk();
      const std::pair rank(cycle_end_.has_value(), found_bytes_ - before);
      // A cycle may hold its tensors through garbage that an earlier turn has walked.
      if ((rank.second == 0 && !(rank.first && leads_to_garbage_)) || rank <= best) continue;
      if (cycle_end_) describe_link(object, cycle);
      best = rank;
      cycle.name = cycle_end_ ? walk_.name_of(*cycle_end_) + walk_.step_from(*cycle_end_, object)
                              : class_name(object);
    }
    for (std::size_t i = first; i < retainers_.size(); ++i) {
      if (retainers_[i].is_repeat) continue;
      cycle.bytes += retainers_[i].bytes;
      cycle.sites[retainers_[i].site] += retainers_[i].bytes;
    }
    retainers_.resize(first);
    const std::uint64_t least = wants_minor_holders_ ? 1 : wanted_bytes_ / 2;
    return cycle.bytes >= least ? std::optional(cycle) : std::nullopt;
  }

  /// The last link of the cycle that begins at `start`: a bound method, or an attribute.
  void describe_link(nb::handle start, monitor::HolderSeen& cycle) const {
    const Index end = cycle_end_.value_or(0);
    const nb::handle last = walk_.nodes()[end].object;
    const nb::object method =
        PyMethod_Check(last.ptr()) && PyFunction_Check(PyMethod_GET_FUNCTION(last.ptr()))
            ? attribute_of(PyMethod_GET_FUNCTION(last.ptr()), "__name__")
            : nb::object();
    cycle.link = method.is_valid() ? to_utf8(method.ptr())
                                   : last_name_in(walk_.name_of(end) + walk_.step_from(end, start));
    cycle.near.clear();
    for (const nb::handle object : {start, last}) {
      if (auto line = constructor_of(object)) cycle.near.push_back(std::move(*line));
    }
  }

  TorchObjects* torch_;
  const monitor::GrowingBlocks* growing_;
  bool wants_minor_holders_;
  std::unordered_set<std::uint64_t> found_;
  std::uint64_t wanted_bytes_ = 0;
  std::uint64_t found_bytes_ = 0;
  ObjectWalk walk_;
  /// The user's line for each root that is a comprehension's result.
  std::map<Index, SourceLine> comprehensions_;
  std::vector<Retainer> retainers_;
  bool defers_ = true;
  std::vector<Index> deferred_;
  PyObject* cycle_start_ = nullptr;
  std::optional<Index> cycle_end_;
  std::optional<Index> first_garbage_;
  bool leads_to_garbage_ = false;
};

}  // namespace

void find_holders(TorchObjects& torch, const Scopes& scopes,
                  const monitor::InspectionRequest& request, monitor::InspectionResult& found) {
  ObjectWalk::Limits limits = search_limits;
  if (!request.growing_blocks.empty() && request.host_holders) {
    limits.time /= 2;
    limits.objects /= 2;
  }
  if (!request.growing_blocks.empty()) {
    TensorSearch search(torch, request, limits);
    found.holders = search.run(scopes);
    if (search.gave_up()) found.search_gave_up_after = search.references_followed();
  }
  if (request.host_holders) find_host_holders(scopes, limits, found);
}

}  // namespace memgauge::cpython
