#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "cpython/object_walk.hpp"
#include "cpython/torch_objects.hpp"
#include "monitor/inspection_scheduler.hpp"

namespace memgauge::cpython {

/// Knows the program's models and optimizers, by weak references, and lists their tensors.
class TensorClassifier {
 public:
  explicit TensorClassifier(const TorchObjects& torch) : torch_(&torch) {}

  /// True if it was not known.
  bool add_optimizer(nb::handle optimizer);

  /// Looks a short way from the program's variables.
  /// It adds the loaders that it meets to `result`.
  void discover(const Scopes& scopes, monitor::InspectionResult& result);

  /// `with_settings` adds modules' states and hooks, and which parameters are untrained.
  void take(monitor::InspectionResult& found, bool with_settings);

 private:
  struct Model {
    nb::weakref module;
    std::string name;
  };
  struct Tally {
    monitor::InspectionResult* found;
    std::unordered_set<PyObject*> modules;
    std::unordered_map<PyObject*, std::size_t> owners;
    bool with_settings = false;
    std::unordered_set<PyObject*> optimized{};
  };

  void count_model(nb::handle root, const std::string& name, Tally& tally) const;
  void count_optimizer(nb::handle optimizer, Tally& tally) const;
  void mark_untrained(Tally& tally) const;
  void count_parameter(nb::handle tensor, std::optional<std::size_t> module, Tally& tally) const;
  void count(nb::handle value, monitor::TensorSeen as, Tally& tally) const;

  const TorchObjects* torch_;
  std::vector<Model> models_;
  std::vector<nb::weakref> optimizers_;
};

}  // namespace memgauge::cpython
