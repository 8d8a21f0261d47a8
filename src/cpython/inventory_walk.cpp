#include "cpython/inventory_walk.hpp"

#include <frameobject.h>

#include <algorithm>

#include "cpython/frame_walker.hpp"
#include "cpython/graph_nodes.hpp"
#include "cpython/python_frames.h"
#include "model/fraction.hpp"

namespace memgauge::cpython {
namespace {

using event::Retention;

constexpr ObjectWalk::Limits inventory_limits{500'000, 5'000'000, std::chrono::milliseconds(600)};
constexpr ObjectWalk::Limits thorough_limits{4'000'000, 40'000'000,
                                             std::chrono::milliseconds(5000)};
/// Of all the blocks. A smaller one is named only by the variable that leads to it.
constexpr Fraction least_named_share{1, 1000};
/// A view that has this many times its block's bytes was expanded for a broadcast.
constexpr std::uint64_t least_expansion = 16;
constexpr std::size_t most_expanded_views = 8;

nb::dict loaded_modules() { return nb::borrow<nb::dict>(PyImport_GetModuleDict()); }

/// Where the frame that caught the exception is now, or was last.
std::optional<SourceLine> handler_line(nb::handle exception) {
  const nb::object traceback =
      PyTraceBack_Check(exception.ptr()) ? nb::borrow(exception) : traceback_of(exception);
  if (!traceback.is_valid()) return std::nullopt;
  PyFrameObject* const frame = reinterpret_cast<PyTracebackObject*>(traceback.ptr())->tb_frame;
  PyCodeObject* const code = memgauge_frame_code(frame);
  if (code == nullptr) return std::nullopt;
  return line_in(reinterpret_cast<PyObject*>(code), memgauge_frame_offset(frame));
}

}  // namespace

InventoryWalk::InventoryWalk(TorchObjects& torch, const Scopes& scopes,
                             monitor::InventoryRequest& request, monitor::InventorySeen& seen)
    : torch_(&torch),
      scopes_(&scopes),
      request_(&request),
      seen_(&seen),
      walk_(request.is_thorough ? thorough_limits : inventory_limits) {
  // Each is best named by its own name, whichever variable leads to it.
  for (const auto [name, module] : request.is_thorough ? loaded_modules() : nb::dict())
    walk_.exclude(module);
  for (const nb::object& each : scopes.excluded) walk_.exclude(each);
  for (const Scopes::Variables* variables : {&scopes.users, &scopes.libraries}) {
    for (const auto& [name, value] : *variables) ++variables_[value.ptr()];
  }
}

void InventoryWalk::add(nb::handle object, const std::string& name, Keeper keeper) {
  const auto index = static_cast<Index>(walk_.nodes().size());
  if (set_aside_.erase(object.ptr()) > 0) walk_.admit(object);
  walk_.add_root(object, name);
  const bool is_unused =
      keeper.retention == Retention::unused_variable || keeper.retention == Retention::other_cells;
  const std::uint32_t line = keeper.line ? keeper.line->line : 0;
  if (is_unused && !first_unused_) first_unused_ = index;
  if (walk_.nodes().size() > index) keepers_[index] = std::move(keeper);
  if (const auto at = walk_.find(object.ptr()); is_unused && at && at >= first_unused_)
    keepers_.at(*at).variables.emplace(line, name);
}

void InventoryWalk::set_aside(nb::handle object) {
  if (walk_.has_seen(object.ptr())) return;
  walk_.exclude(object);
  set_aside_.insert(object.ptr());
}

void InventoryWalk::note_second_way(PyObject* object, Index from) {
  const auto known = first_unused_ && !enters_exceptions_ ? walk_.find(object) : std::nullopt;
  if (known && known >= first_unused_) second_ways_.emplace_back(*known, from);
}

void InventoryWalk::follow(nb::handle object, Index from, bool is_graph) {
  note_second_way(object.ptr(), from);
  walk_.add(object, from, is_graph);
}

/// A long container whose first items lead to no block is data, and is left.
void InventoryWalk::run() {
  walk_.run([this](Index index) { visit(index); },
            [this](Index index) {
              if (walk_.nodes()[index].is_promising || request_->is_thorough) expand(index);
            });
}

void InventoryWalk::run_from_exceptions() {
  enters_exceptions_ = true;
  for (const nb::object& error : scopes_->caught) {
    add(error, std::string("the ") + Py_TYPE(error.ptr())->tp_name + " being handled",
        {Retention::exception, handler_line(error)});
  }
  for (const Index index : exceptions_) {
    keepers_[index] = {Retention::exception, handler_line(walk_.nodes()[index].object)};
    expand(index);
  }
  run();
  for (const auto& [name, error] : scopes_->last_errors)
    add(error, name, {Retention::last_traceback});
  run();
}

void InventoryWalk::run_from_old_tracebacks() {
  for (const nb::handle object : nb::module_::import_("gc").attr("get_objects")()) {
    if (PyTraceBack_Check(object.ptr()))
      add(object, "an earlier traceback", {Retention::last_traceback});
  }
  run();
}

void InventoryWalk::run_from_modules() {
  enters_definitions_ = true;
  for (const auto [name, module] : loaded_modules()) {
    walk_.admit(module);
    if (PyUnicode_Check(name.ptr())) add(module, to_utf8(name.ptr()), {});
  }
  run();
  for (const Index index : std::exchange(definitions_, {})) expand(index);
  run();
}

void InventoryWalk::visit(Index index) {
  const nb::handle object = walk_.nodes()[index].object;
  if (walk_.nodes()[index].is_graph) {
    visit_graph_node(index);
  } else if (torch_->is_tensor(object)) {
    visit_tensor(index);
  } else if (!enters_exceptions_ &&
             (PyExceptionInstance_Check(object.ptr()) || PyTraceBack_Check(object.ptr()))) {
    exceptions_.push_back(index);
    return;
  } else if (!enters_definitions_ && ObjectWalk::leads_everywhere(object)) {
    if (request_->is_thorough) definitions_.push_back(index);
    return;
  } else if (optimizer_names_.first.empty() && torch_->is_optimizer(object) &&
             own_attribute(object, "param_groups").is_valid()) {
    optimizer_names_ = {Py_TYPE(object.ptr())->tp_name, last_name_in(walk_.name_of(index))};
  }
  expand(index);
}

void InventoryWalk::expand(Index index) {
  std::vector<nb::object> boxes;
  walk_.expand(index, [&](PyObject* next) {
    note_second_way(next, index);
    if (TorchObjects::is_saved_tensor(next)) boxes.push_back(nb::borrow(next));
  });
  for (const nb::object& box : boxes) {
    for (const nb::object& inner : TorchObjects::contents_of(box)) follow(inner, index);
  }
}

void InventoryWalk::visit_graph_node(Index index) {
  const nb::handle node = walk_.nodes()[index].object;
  for (const auto& [saved, is_result] : torch_->saved_by(node)) {
    follow(saved, index);
    if (!torch_->is_tensor(saved)) continue;
    monitor::BlockSeen* const block =
        describe(saved, is_result ? nb::borrow(node) : torch_->graph_of(saved));
    if (block != nullptr && (block->saved_for.empty() || !is_result))
      block->saved_for = operator_of(node);
  }
  for (const nb::object& next : TorchObjects::next_nodes(node)) follow(next, index, true);
}

void InventoryWalk::visit_tensor(Index index) {
  const nb::handle tensor = walk_.nodes()[index].object;
  const nb::object node = torch_->graph_of(tensor);
  if (describe(tensor, node) != nullptr) {
    tensors_.emplace_back(index, torch_->storage_address(tensor));
    walk_.mark_promising(index);
    // A slice keeps all of its base alive.
    if (const nb::object base = request_->is_thorough ? torch_->base_of_view(tensor) : nb::object();
        base.is_valid())
      describe(base, {});
  }
  if (node.is_valid()) follow(node, index, true);
  if (const nb::object gradient = torch_->gradient_of(tensor); gradient.is_valid())
    follow(gradient, index);
}

monitor::BlockSeen* InventoryWalk::describe(nb::handle tensor, nb::handle made_by) {
  const std::uint64_t address = torch_->storage_address(tensor);
  if (address != 0 && !request_->takes_unlisted_on.empty() && !request_->blocks.contains(address)) {
    if (const std::uint64_t bytes = torch_->storage_bytes_on(tensor, request_->takes_unlisted_on))
      request_->blocks[address].requested = bytes;
  }
  const auto live = request_->blocks.find(address);
  if (live == request_->blocks.end()) return nullptr;
  monitor::BlockSeen& block = seen_->blocks[live->first];
  if (!block.type.empty() && !block.made_by.empty()) return &block;
  const std::uint64_t bytes = torch_->bytes_in_view(tensor);
  if (bytes >= least_expansion * live->second.requested &&
      bytes >= least_named_share.of(request_->bytes) &&
      seen_->operands.size() < most_expanded_views) {
    const std::string type = torch_->type_before_expanding(tensor).text();
    if (std::ranges::count(seen_->operands, type, &monitor::OperandSeen::type) == 0)
      seen_->operands.push_back({"", type});
  }
  const nb::object source = made_by.is_valid() ? skip_views(made_by) : nb::object();
  if (source.is_valid() && block.made_by.empty()) block.made_by = operator_of(source);
  if (bytes < live->second.requested || (!block.type.empty() && !source.is(made_by))) return &block;
  const TensorType type = bytes == live->second.requested ? torch_->type_of(tensor)
                                                          : torch_->type_before_expanding(tensor);
  const std::uint64_t elements = torch_->type_of(tensor).elements();
  if (elements == 0 || bytes / elements * type.elements() != live->second.requested) return &block;
  block.type = type.text();
  if (source.is_valid()) {
    if (const auto inputs = broadcast_inputs(source, type))
      std::tie(block.left, block.right) = *inputs;
  }
  return &block;
}

/// Its count of references is higher than the variables and the objects of this walk account for.
bool InventoryWalk::has_unseen_owner(Index index) const {
  const ObjectWalk::Node& node = walk_.nodes()[index];
  if (node.is_graph) return false;
  // The walk has a reference, and `Scopes` has one beside each variable's.
  Py_ssize_t known =
      1 + static_cast<Py_ssize_t>(node.met) - (node.parent == ObjectWalk::no_parent ? 1 : 0);
  if (const auto named = variables_.find(node.object.ptr()); named != variables_.end())
    known += 2 * named->second;
  if (torch_->is_tensor(node.object) && torch_->is_shared_with_native_code(node.object)) ++known;
  return Py_REFCNT(node.object.ptr()) > known;
}

/// To name an item takes time by its container's length, so those of a long one share a name.
std::string InventoryWalk::name_in_containers(Index index) {
  constexpr std::size_t longest_named_container = 256;
  const auto& nodes = walk_.nodes();
  Index container = index;
  for (Index at = nodes[index].parent; at != ObjectWalk::no_parent; at = nodes[at].parent) {
    const Index owner = nodes[at].parent;
    const bool is_namespace =
        owner != ObjectWalk::no_parent && ObjectWalk::leads_everywhere(nodes[owner].object);
    if (!is_namespace && length_of(nodes[at].object) > longest_named_container) container = at;
  }
  if (container == index) return walk_.name_of(index);
  const auto [known, is_new] = container_names_.try_emplace(container);
  if (is_new) known->second = walk_.name_of(container) + "[*]";
  return known->second;
}

std::string InventoryWalk::holder_of(Index index, Index root, bool is_in_graph,
                                     std::uint64_t block) {
  std::string names;
  for (const auto& [line, name] : keepers_.at(root).variables)
    names += (names.empty() ? "" : ", ") + name;
  if (keepers_.at(root).retention != Retention::in_use)
    return names.empty() ? walk_.name_of(root) : names;
  if (is_in_graph && !request_->is_thorough) return "autograd graph";
  // With the tensor whose graph it is.
  for (Index at = index; is_in_graph && at != root; at = walk_.nodes()[at].parent) {
    if (walk_.nodes()[at].is_graph) index = walk_.nodes()[at].parent;
  }
  if (is_in_graph) return name_in_containers(index) + ".grad_fn";
  const monitor::InventoryRequest::LiveBlock& live = request_->blocks.at(block);
  if (request_->is_thorough && live.use == Use::unknown) return name_in_containers(index);
  const bool is_notable =
      live.use == Use::unknown && live.requested >= least_named_share.of(request_->bytes);
  return walk_.name_of(is_notable ? index : root);
}

void InventoryWalk::join_variables(const std::vector<Index>& roots) {
  std::set<std::pair<Index, Index>> shared;
  for (const auto& [to, from] : second_ways_) {
    if (walk_.nodes()[to].is_promising) shared.emplace(roots[to], roots[from]);
  }
  std::unordered_map<std::uint64_t, Index> first_root;
  for (const auto& [index, address] : tensors_)
    shared.emplace(first_root.try_emplace(address, roots[index]).first->second, roots[index]);
  // One variable may lead to another's objects only through a third's.
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const auto& [holder, other] : shared) {
      Keeper& keeper = keepers_.at(holder);
      const Keeper& rival = keepers_.at(other);
      if (holder == other || keeper.variables.empty() || rival.variables.empty()) continue;
      if (rival.variables.begin()->first < keeper.variables.begin()->first)
        keeper.line = rival.line;
      keeper.last_read =
          std::max({keeper.last_read, rival.last_read, rival.variables.rbegin()->first});
      for (const auto& variable : rival.variables)
        has_changed |= keeper.variables.insert(variable).second;
    }
  }
}

void InventoryWalk::finish() {
  struct Way {
    Index root = 0;
    bool is_in_graph = false;
    /// Something that the walk has not seen may keep it too.
    bool is_shared = false;
  };
  const auto& nodes = walk_.nodes();
  std::vector<Way> ways(nodes.size());
  for (Index i = 0; i < nodes.size(); ++i) {
    Way& way = ways[i] = keepers_.contains(i) ? Way{i} : ways[nodes[i].parent];
    way.is_in_graph |= nodes[i].is_graph;
    const Retention retention = keepers_.at(way.root).retention;
    way.is_shared |=
        retention != Retention::in_use && walk_.is_exhausted() && !request_->is_thorough;
    way.is_shared |= retention == Retention::unused_variable && has_unseen_owner(i);
  }
  std::vector<Index> roots(ways.size());
  std::ranges::transform(ways, roots.begin(), &Way::root);
  join_variables(roots);
  for (const auto& [index, address] : tensors_) {
    monitor::BlockSeen& block = seen_->blocks[address];
    const Way& way = ways[index];
    if (block.retention == Retention::unknown) {
      const Keeper& keeper = keepers_.at(way.root);
      block.retention = keeper.retention;
      block.holder =
          holder_of(index, way.root,
                    way.is_in_graph || (!request_->is_thorough && !block.saved_for.empty() &&
                                        request_->blocks.at(address).use == Use::unknown &&
                                        !block.made_by.empty()),
                    address);
      block.kept_at = keeper.line;
      block.last_read = keeper.last_read;
    }
    if (way.is_shared) block.retention = Retention::in_use;
  }
}

}  // namespace memgauge::cpython
