#pragma once

#include <nanobind/nanobind.h>
#include <tsl/robin_map.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <queue>
#include <string>
#include <vector>

#include "cpython/scopes.hpp"
#include "model/ids.hpp"

namespace memgauge::cpython {

namespace nb = nanobind;

/// Of a list, tuple, deque, dictionary or set, and zero for anything else.
std::size_t length_of(nb::handle object);

/// Where the object's class is written, if that is in Python.
std::optional<SourceLine> constructor_of(nb::handle object);

/// For a class written in C, `name` includes its module.
bool has_base_named(nb::handle object, std::string_view name);

/// Calls `visit` with each object that `object` refers to. It must not run Python.
void for_each_referent(nb::handle object, const std::function<void(PyObject*)>& visit);

/// A walk over Python's objects that remembers how it reached each one. It holds them until it
/// ends, so that no other thread can free one from under it.
///
/// It goes breadth first, but takes only a few items of a long container at first. The rest waits,
/// so that a dataset cannot use up the limits before the places beside it have had their turn.
class ObjectWalk {
 public:
  using Index = std::uint32_t;
  using Visit = std::function<void(Index)>;
  static constexpr Index no_parent = UINT32_MAX;
  static constexpr std::size_t endless = SIZE_MAX;

  enum class Progress : std::uint8_t { unvisited, partly_expanded, done };

  struct Node {
    nb::object object;
    Index parent = no_parent;
    /// How many references to it have been met, and how many of its own have been followed.
    std::uint32_t met = 1;
    std::uint32_t followed = 0;
    /// The lengths of the long containers on the way to its items, multiplied, as a power of two.
    std::uint8_t crowd = 0;
    Progress progress = Progress::unvisited;
    /// A node of an autograd graph.
    bool is_graph = false;
    bool is_promising = false;
  };

  /// A reference to an object that had been reached another way before.
  struct SecondReference {
    Index to = 0;
    Index from = 0;

    auto operator<=>(const SecondReference&) const = default;
  };

  /// For addresses, whose low bits are alike.
  struct Hash {
    std::size_t operator()(std::uint64_t address) const { return mix(0, address); }
    std::size_t operator()(const PyObject* at) const {
      return mix(0, reinterpret_cast<std::uintptr_t>(at));
    }
  };

  struct Limits {
    std::size_t objects = 0;
    std::size_t references = 0;
    /// Processor time, so that the answer does not depend on how busy the machine is.
    std::chrono::milliseconds time{};
    /// Further ones are not remembered, and the walk goes on.
    std::size_t second_references = 0;
  };

  explicit ObjectWalk(Limits limits);

  /// These add nothing if the object has been reached before, or if it can hold no other.
  void add_root(nb::handle object, std::string name);
  void add_roots(const Scopes::Variables& variables);
  void add(nb::handle object, Index parent, bool is_graph = false);
  /// The walk will never enter it.
  void exclude(nb::handle object);
  /// Undoes `exclude`.
  void admit(nb::handle object);

  /// Adds what the object refers to, or the next part of that. `see` must not run Python.
  void expand(Index index, const std::function<void(PyObject*)>& see = {});

  /// What is sought is here, so the containers on the way to it are finished before all else.
  void mark_promising(Index index);

  /// Calls `visit` once for each object that is waiting, and for those that this adds. When the
  /// next part of a long one is due, `resume` must `expand` it. After `patience` references with
  /// nothing promising, and as many as came before those, it returns. What is left waits behind any
  /// new roots.
  void run(const Visit& visit, const Visit& resume, std::size_t patience = endless);
  void run(const Visit& visit);

  /// Counts work that is done beside the walk as so many references. False once a limit is reached.
  bool spend(std::size_t references = 1);

  /// As the free function, but within the limits. False if it stopped at one.
  bool for_each_referent(nb::handle object, const std::function<void(PyObject*)>& visit);

  /// Modules, classes and functions lead everywhere, so they are best entered last.
  static bool leads_everywhere(nb::handle object);

  [[nodiscard]] bool has_seen(PyObject* object) const { return seen_.contains(object); }
  /// Nothing if the object has not been reached, or is excluded.
  [[nodiscard]] std::optional<Index> find(PyObject* object) const {
    const auto at = seen_.find(object);
    return at == seen_.end() || at->second == no_parent ? std::nullopt : std::optional(at->second);
  }
  [[nodiscard]] bool is_exhausted() const { return is_stopped_ || is_full(); }
  [[nodiscard]] std::size_t references_followed() const { return references_; }
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<SecondReference>& second_references() const { return seconds_; }

  /// An expression for the object: "trainer.history['loss']".
  [[nodiscard]] std::string name_of(Index index) const;
  /// What to append to its parent's name to reach `child`. Empty if that has no spelling.
  [[nodiscard]] std::string step_from(Index parent, nb::handle child) const;

 private:
  /// The lower the rank, the sooner.
  using Waiting = std::pair<unsigned, Index>;

  [[nodiscard]] bool is_full() const { return nodes_.size() >= limits_.objects; }
  bool is_out_of_time();
  void postpone(Index index, std::size_t work);
  std::optional<Index> take_next();

  Limits limits_;
  std::chrono::nanoseconds cpu_deadline_;
  std::chrono::steady_clock::time_point earliest_deadline_;
  std::size_t references_ = 0;
  std::size_t last_promising_ = 0;
  std::size_t next_clock_reading_ = 0;
  bool is_stopped_ = false;
  std::vector<Index> urgent_;
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> postponed_;
  std::vector<SecondReference> seconds_;
  std::vector<Node> nodes_;
  tsl::robin_map<PyObject*, Index, Hash> seen_;
  std::map<Index, std::string> root_names_;
  Index next_ = 0;
};

/// The last variable or attribute in such an expression: "history".
std::string last_name_in(std::string_view expression);

}  // namespace memgauge::cpython
