#pragma once

#include <nanobind/nanobind.h>
#include <tsl/robin_map.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "memgauge/report.hpp"
#include "model/ids.hpp"

namespace memgauge::bindings {

namespace nb = nanobind;

/// The variables of every running frame, and of the frames in some exceptions' tracebacks.
struct Scopes {
  using Variables = std::vector<std::pair<std::string, nb::object>>;

  /// Innermost first, with globals last.
  Variables users;
  Variables libraries;
  std::vector<nb::object> globals;
  std::vector<SourceLine> running;
};

Scopes read_scopes(nb::handle exception);

/// Of a list, tuple, dictionary or set, and zero for anything else.
std::size_t length_of(nb::handle object);

/// For a class written in C, `name` includes its module.
bool has_base_named(nb::handle object, std::string_view name);

/// Calls `visit` with each object that `object` refers to. It must not run Python.
void for_each_referent(nb::handle object, const std::function<void(PyObject*)>& visit);

/// A breadth-first walk over Python's objects that remembers how it reached each one. It holds
/// them until it ends, so that no other thread can free one from under it.
class ObjectWalk {
 public:
  using Index = std::uint32_t;
  static constexpr Index no_parent = UINT32_MAX;

  struct Node {
    nb::object object;
    Index parent = no_parent;
    /// A node of an autograd graph.
    bool is_graph = false;
  };

  struct Limits {
    std::size_t objects = 0;
    std::chrono::milliseconds time{};
  };

  explicit ObjectWalk(Limits limits)
      : most_objects_(limits.objects), deadline_(std::chrono::steady_clock::now() + limits.time) {}

  /// These do nothing if the object has been reached before, or if it can hold no other.
  void add_root(nb::handle object, std::string name);
  void add_roots(const Scopes::Variables& variables);
  void add(nb::handle object, Index parent, bool is_graph = false);
  /// The walk will never enter it.
  void exclude(nb::handle object);

  /// Calls `visit(index)` for each object that is waiting, and for those that this adds.
  void run(const std::function<void(Index)>& visit);

  /// Modules, classes and functions lead everywhere, so they are best entered last.
  static bool leads_everywhere(nb::handle object);

  [[nodiscard]] bool has_seen(PyObject* object) const { return seen_.contains(object); }
  [[nodiscard]] bool is_exhausted() const;
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }

  /// An expression for the object: "trainer.history['loss']".
  [[nodiscard]] std::string name_of(Index index) const;
  /// What to append to its parent's name to reach `child`. Empty if that has no spelling.
  [[nodiscard]] std::string step_from(Index parent, nb::handle child) const;

 private:
  struct Hash {
    std::size_t operator()(const PyObject* at) const {
      return mix(0, reinterpret_cast<std::uintptr_t>(at));
    }
  };

  std::size_t most_objects_;
  std::chrono::steady_clock::time_point deadline_;
  std::vector<Node> nodes_;
  tsl::robin_map<PyObject*, Index, Hash> seen_;
  std::map<Index, std::string> root_names_;
  Index next_ = 0;
};

/// The last variable or attribute in such an expression: "history".
std::string last_name_in(std::string_view expression);

}  // namespace memgauge::bindings
