#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "cpython/object_walk.hpp"
#include "cpython/torch_objects.hpp"
#include "monitor/inventory_recorder.hpp"

namespace memgauge::cpython {

/// Describes the tensors that some variables lead to. A block goes to the first variables that
/// reach it, so walk from those in use first.
class InventoryWalk {
 public:
  /// How the blocks below a variable are kept.
  struct Keeper {
    event::Retention retention = event::Retention::in_use;
    std::optional<SourceLine> line{};
    std::uint32_t last_read = 0;
    /// For unused variables: all that must be deleted together, and the line that assigns each.
    std::set<std::pair<std::uint32_t, std::string>> variables{};
  };

  /// It adds to `request` the unlisted blocks that this asks for.
  InventoryWalk(TorchObjects& torch, const Scopes& scopes, monitor::InventoryRequest& request,
                monitor::InventorySeen& seen);

  void add(nb::handle object, const std::string& name, Keeper keeper);
  /// Until it is added, no other way leads into it.
  void set_aside(nb::handle object);
  /// From the variables that were added.
  void run();
  /// From the exceptions that were met, those that the program is handling, and the last one.
  void run_from_exceptions();
  /// From every traceback that is left. IPython's display of one leaves it in a cycle.
  void run_from_old_tracebacks();
  /// From every module, and the classes and functions that were met.
  void run_from_modules();
  /// Gives only a shape to the block of a tensor that nothing has led to.
  void describe_unreached(nb::handle tensor) { describe(tensor, {}); }
  /// Says what keeps each block that was reached.
  void finish();

  /// The class and the variable of the first optimizer that was met.
  [[nodiscard]] const std::pair<std::string, std::string>& optimizer_names() const {
    return optimizer_names_;
  }

 private:
  using Index = ObjectWalk::Index;

  void follow(nb::handle object, Index from, bool is_graph = false);
  void note_second_way(PyObject* object, Index from);
  void visit(Index index);
  void visit_graph_node(Index index);
  void visit_tensor(Index index);
  /// Null unless the tensor is in one of the blocks.
  monitor::BlockSeen* describe(nb::handle tensor, nb::handle made_by);
  void expand(Index index);
  /// Where two unused variables lead to one block, each gets the names of both.
  void join_variables(const std::vector<Index>& roots);
  [[nodiscard]] bool has_unseen_owner(Index index) const;
  [[nodiscard]] std::string holder_of(Index index, Index root, bool is_in_graph,
                                      std::uint64_t block);
  std::string name_in_containers(Index index);

  TorchObjects* torch_;
  const Scopes* scopes_;
  monitor::InventoryRequest* request_;
  monitor::InventorySeen* seen_;
  ObjectWalk walk_;
  /// By the object at which they begin.
  std::unordered_map<Index, Keeper> keepers_;
  /// How many variables name an object.
  std::unordered_map<PyObject*, Py_ssize_t> variables_;
  /// Each tensor that was reached, and its block.
  std::vector<std::pair<Index, std::uint64_t>> tensors_;
  /// References to objects that unused variables had reached before: to which, and from which.
  std::vector<std::pair<Index, Index>> second_ways_;
  std::optional<Index> first_unused_;
  std::set<PyObject*> set_aside_;
  std::vector<Index> exceptions_;
  bool enters_exceptions_ = false;
  std::unordered_map<Index, std::string> container_names_;
  /// Classes and functions, which lead everywhere.
  std::vector<Index> definitions_;
  bool enters_definitions_ = false;
  std::pair<std::string, std::string> optimizer_names_;
};

}  // namespace memgauge::cpython
