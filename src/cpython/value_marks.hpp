#pragma once

#include <nanobind/nanobind.h>
#include <tsl/robin_map.h>

#include <cstdint>
#include <optional>
#include <unordered_set>
#include <vector>

#include "cpython/operator_tensors.hpp"
#include "monitor/steering.hpp"

// The Python objects that hold invented values. A mark goes by the object's identity, so it needs
// no following through variables, containers or calls.
namespace memgauge::cpython {

struct Mark {
  monitor::InventedReadPtr read{};
  /// As for the result of `numpy.unique`. A number has it from the array that it was in.
  bool has_invented_length = false;
  /// It is the answer of a function that has branches of its own. Such a function may have other
  /// reasons to end a loop, as `generate` has its length.
  bool is_indirect = false;
};

/// The marked objects among an instruction's inputs.
struct Source {
  Mark mark{};
  /// A NumPy array or a CPU tensor, and not a number.
  bool is_array = false;
  /// It lies in a list, tuple or iterator that was given.
  bool is_inside = false;
  bool is_truth = false;
  /// The instruction has itself read an integer from the GPU.
  bool has_read_integer = false;
  /// The marked integers, or the array's sizes.
  std::vector<std::int64_t> integers{};
};

/// True and false are shared by the whole program, so they cannot be marked.
bool is_truth_value(PyObject* object);

class Marks {
 public:
  explicit Marks(const TensorReader& tensors) : tensors_(&tensors) {}

  /// Whether this address, which may be stale, is worth a closer look.
  [[nodiscard]] bool may_concern(std::uintptr_t address) const {
    return marks_.contains(address) || containers_.contains(address);
  }

  /// Adds to `source` what is marked in `object`, or with `looks_inside`, in a container.
  void search(PyObject* object, bool looks_inside, std::optional<Source>& source);

  /// Marks what was worked out from `source`. Returns the object to use from now on: a number that
  /// others share is replaced by a copy.
  nb::object derive(PyObject* result, const Source& source);

  /// An array into which a marked value was stored.
  void mark_if_array(PyObject* object, const Mark& mark);

  /// A list or tuple that may now hold a marked object.
  void note_container(PyObject* object);

  /// Whether the program still has an object that was marked since this last returned false.
  bool has_recent();

 private:
  struct Entry {
    /// For an array, a weak reference, so that its memory is freed as usual.
    nb::object reference;
    bool is_array = false;
    Mark mark{};

    [[nodiscard]] bool is_in_use() const;
  };
  struct Search;

  [[nodiscard]] bool is_array(PyObject* object) const;
  [[nodiscard]] std::vector<std::int64_t> sizes_of(PyObject* array) const;
  [[nodiscard]] bool has_invented_length(PyObject* array, const Source& source) const;
  void search(PyObject* object, Search& search, int depth);
  void derive_items(PyObject* container, const Source& source, int& budget);
  void add(PyObject* object, bool is_array, Mark mark);

  const TensorReader* tensors_;
  tsl::robin_map<std::uintptr_t, Entry> marks_;
  std::unordered_set<std::uintptr_t> containers_;
  std::vector<std::uintptr_t> recent_;
  std::size_t next_sweep_ = 0;
};

}  // namespace memgauge::cpython
