#include "cpython/tensor_classifier.hpp"

#include <algorithm>
#include <tuple>

#include "cpython/frame_walker.hpp"
#include "cpython/graph_nodes.hpp"
#include "cpython/model_settings.hpp"

namespace memgauge::cpython {
namespace {

constexpr ObjectWalk::Limits discovery_limits{50'000, 2'000'000, std::chrono::milliseconds(200)};
/// A longer container is data, not a collection of models.
constexpr std::size_t longest_container = 4096;
constexpr std::size_t most_models = 1024;
/// Optimizer state may nest tensors in lists and dictionaries, and a DTensor wraps one.
constexpr int deepest_nesting = 3;

nb::object referent_of(const nb::weakref& reference) { return reference(); }

bool is_long(nb::handle object) { return length_of(object) > longest_container; }

std::string model_name(const ObjectWalk& walk, ObjectWalk::Index index) {
  const std::string path = walk.name_of(index);
  const std::string name = last_name_in(path);
  if (name == "self") return Py_TYPE(walk.nodes()[index].object.ptr())->tp_name;
  return path.substr(path.rfind(name, path.find('[', path.rfind('.') + 1)));
}

void add_descendants(nb::handle module, std::unordered_set<PyObject*>& found) {
  for (std::vector waiting{nb::borrow(module)}; !waiting.empty();) {
    const nb::dict children = dictionary_in(waiting.back(), "_modules");
    waiting.pop_back();
    for (const auto [name, child] : children) {
      if (!child.is(module) && found.insert(child.ptr()).second)
        waiting.push_back(nb::borrow(child));
    }
  }
}

}  // namespace

bool TensorClassifier::add_optimizer(nb::handle optimizer) {
  const auto is_it = [optimizer](const nb::weakref& known) {
    return referent_of(known).is(optimizer);
  };
  if (std::ranges::any_of(optimizers_, is_it) || !torch_->is_optimizer(optimizer)) return false;
  std::erase_if(optimizers_, [](const nb::weakref& known) { return referent_of(known).is_none(); });
  if (optimizers_.size() >= most_models) return false;
  optimizers_.emplace_back(optimizer);
  return true;
}

void TensorClassifier::discover(const Scopes& scopes, monitor::InspectionResult& result) {
  ObjectWalk walk(discovery_limits);
  for (const nb::object& each : scopes.excluded) walk.exclude(each);
  std::vector<ObjectWalk::Index> found;
  const auto visit = [&](ObjectWalk::Index index) {
    const nb::handle object = walk.nodes()[index].object;
    if (torch_->is_module(object)) {
      found.push_back(index);
    } else if (torch_->is_optimizer(object)) {
      // Without groups of its own, it wraps another.
      own_attribute(object, "param_groups").is_valid() ? void(add_optimizer(object))
                                                       : walk.expand(index);
    } else if (!ObjectWalk::leads_everywhere(object) && !is_long(object) &&
               !torch_->is_tensor(object)) {
      if (auto loader = describe_loader(object)) {
        loader->name = walk.name_of(index);
        result.settings.push_back(std::move(*loader));
      }
      walk.expand(index);
    }
  };
  for (const Scopes::Variables* variables : {&scopes.users, &scopes.outputs, &scopes.libraries}) {
    // The outermost name for a model is the one that its author thinks of.
    walk.add_roots({variables->rbegin(), variables->rend()});
    walk.run(visit);
  }

  std::erase_if(models_, [](const Model& model) { return referent_of(model.module).is_none(); });
  std::unordered_set<PyObject*> known;
  std::unordered_set<PyObject*> descendants;
  for (const Model& model : models_) known.insert(referent_of(model.module).ptr());
  for (const Model& model : models_) add_descendants(referent_of(model.module), descendants);
  for (const ObjectWalk::Index index : found)
    add_descendants(walk.nodes()[index].object, descendants);
  std::erase_if(models_, [&](const Model& model) {
    return descendants.contains(referent_of(model.module).ptr());
  });
  for (const ObjectWalk::Index index : found) {
    PyObject* const module = walk.nodes()[index].object.ptr();
    if (known.contains(module) || descendants.contains(module) || models_.size() >= most_models)
      continue;
    models_.push_back({nb::weakref(nb::handle(module)), model_name(walk, index)});
  }
}

void TensorClassifier::count(nb::handle value, monitor::TensorSeen as, Tally& tally) const {
  std::vector<std::pair<nb::object, int>> waiting{{nb::borrow(value), 0}};
  while (!waiting.empty()) {
    const auto [object, depth] = std::move(waiting.back());
    waiting.pop_back();
    const bool is_tensor = torch_->is_tensor(object);
    if (is_tensor && !torch_->is_wrapper(object)) {
      as.address = torch_->storage_address(object);
      if (as.address != 0) tally.found->tensors.push_back(as);
    } else if (depth < deepest_nesting && !ObjectWalk::leads_everywhere(object) &&
               !is_long(object)) {
      for_each_referent(object, [&waiting, deeper = depth + 1](PyObject* next) {
        if (PyObject_IS_GC(next) != 0) waiting.emplace_back(nb::borrow(next), deeper);
      });
    }
  }
}

void TensorClassifier::count_parameter(nb::handle tensor, std::optional<std::size_t> module,
                                       Tally& tally) const {
  if (!torch_->is_tensor(tensor)) return;
  // `functional_call` puts the results of operators in the place of parameters.
  if (const nb::object node = torch_->graph_of(tensor);
      node.is_valid() && !operator_of(skip_views(node)).empty())
    return;
  count(tensor, {0, Use::parameter, module}, tally);
  if (const nb::object gradient = torch_->gradient_of(tensor); gradient.is_valid()) {
    count(gradient, {0, Use::gradient, module}, tally);
  }
}

void TensorClassifier::count_model(nb::handle root, const std::string& name, Tally& tally) const {
  // With whether a module around it asks for checkpointing.
  std::vector<std::tuple<nb::object, std::string, bool>> modules{{nb::borrow(root), name, false}};
  for (std::size_t i = 0; i < modules.size(); ++i) {
    auto [module, path, asks] = modules[i];
    if (!torch_->is_module(module) || !tally.modules.insert(module.ptr()).second) continue;
    const std::size_t position = tally.found->modules.size();
    tally.found->modules.push_back(
        {address_of(module.ptr()), Py_TYPE(module.ptr())->tp_name, path});
    if (tally.with_settings) {
      asks = asks || asks_for_checkpointing(module);
      tally.found->modules.back().state = {own_attribute(module, "training").ptr() == Py_False,
                                           asks};
      if (auto hook = find_repeated_hook(*torch_, module, path))
        tally.found->settings.push_back(std::move(*hook));
    }
    for (const nb::handle parameter : dictionary_in(module, "_parameters").values()) {
      if (tally.owners.try_emplace(parameter.ptr(), position).second) {
        count_parameter(parameter, position, tally);
      }
    }
    for (const nb::handle buffer : dictionary_in(module, "_buffers").values()) {
      count(buffer, {0, Use::buffer, position}, tally);
    }
    for (const auto [key, child] : dictionary_in(module, "_modules")) {
      if (!PyUnicode_Check(key.ptr())) continue;
      // These only say that a model is wrapped.
      const std::string step = to_utf8(key.ptr());
      const bool is_wrapping = step == "_orig_mod" || step.ends_with("_wrapped_module");
      modules.emplace_back(nb::borrow(child),
                           is_wrapping ? path : std::string(path).append(".").append(step), asks);
    }
  }
}

void TensorClassifier::count_optimizer(nb::handle optimizer, Tally& tally) const {
  const nb::object groups = own_attribute(optimizer, "param_groups");
  if (!groups.is_valid() || !PyList_Check(groups.ptr())) return;
  for (const nb::handle group : nb::borrow<nb::list>(groups)) {
    PyObject* const parameters =
        PyDict_Check(group.ptr()) ? PyDict_GetItemString(group.ptr(), "params") : nullptr;
    if (parameters == nullptr || !PyList_Check(parameters)) continue;
    for (const nb::handle parameter : nb::borrow<nb::list>(parameters)) {
      if (tally.with_settings) tally.optimized.insert(parameter.ptr());
      if (!tally.owners.contains(parameter.ptr())) count_parameter(parameter, std::nullopt, tally);
    }
  }
  for (const auto [parameter, state] : dictionary_in(optimizer, "state")) {
    const auto owner = tally.owners.find(parameter.ptr());
    const auto module = owner == tally.owners.end() ? std::nullopt : std::optional(owner->second);
    count(state, {0, Use::optimizer_state, module}, tally);
  }
}

void TensorClassifier::mark_untrained(Tally& tally) const {
  std::uint64_t in_models = 0;
  std::uint64_t outside = 0;
  for (PyObject* const parameter : tally.optimized) {
    if (torch_->is_tensor(parameter))
      (tally.owners.contains(parameter) ? in_models : outside) += torch_->bytes_in_view(parameter);
  }
  std::unordered_set<std::uint64_t> untrained;
  std::uint64_t bytes = 0;
  for (const auto& [parameter, module] : tally.owners) {
    if (!torch_->is_tensor(parameter) || tally.optimized.contains(parameter) ||
        !torch_->requires_gradients(parameter))
      continue;
    untrained.insert(torch_->storage_address(parameter));
    bytes += torch_->bytes_in_view(parameter);
  }
  // An optimizer may train a model through copies or shards of its weights, as DeepSpeed's does.
  constexpr std::uint64_t most_shards = 4096;
  const bool has_copies = in_models == 0 ? outside * most_shards >= bytes : 2 * outside >= bytes;
  if (tally.optimized.empty() || has_copies || optimizers_.size() >= most_models) return;
  for (monitor::TensorSeen& tensor : tally.found->tensors) {
    tensor.is_untrained = tensor.use == Use::parameter && untrained.contains(tensor.address);
  }
}

void TensorClassifier::take(monitor::InspectionResult& found, bool with_settings) {
  Tally tally{&found, {}, {}, with_settings};
  found.trains = !optimizers_.empty() && std::ranges::any_of(models_, [](const Model& model) {
    return own_attribute(referent_of(model.module), "training").ptr() == Py_True;
  });
  for (const Model& model : models_) count_model(referent_of(model.module), model.name, tally);
  for (const nb::weakref& optimizer : optimizers_) count_optimizer(referent_of(optimizer), tally);
  if (!with_settings) return;
  found.has_optimizer = !tally.optimized.empty();
  mark_untrained(tally);
}

}  // namespace memgauge::cpython
