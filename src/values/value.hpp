#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "system/own_memory.hpp"
#include "values/layout.hpp"
#include "values/operator_rules.hpp"

// The contents of the virtual GPU's blocks. An operator is only recorded when it runs, and is
// computed if the program ever reads something that depends on it. docs/values.md has the rules.
namespace memgauge::values {

/// A result has the last of its inputs' origins.
enum class Origin : std::uint8_t {
  known,
  /// Invented only because it is too large to keep or compute.
  over_budget,
  invented
};

using Bytes = std::vector<std::byte>;

/// Gives every element of a value without storing it. See `draw`.
struct Invention {
  /// Pieces of `unit` bytes are picked from it. Null for indexes.
  std::shared_ptr<Bytes> sample{};
  std::uint64_t unit = 1;
  /// If set, it gives the first and last elements of each row.
  std::shared_ptr<Bytes> row_ends{};
  std::uint64_t row = 1;
  /// Indexes are below `choices`, and differ within a row, whose elements are `stride` apart.
  std::uint64_t choices = 0;
  std::uint64_t stride = 1;
};

struct Call;
struct Value;
using ValuePtr = std::shared_ptr<Value>;

/// The values whose bytes count against one limit, by size.
struct Pool {
  std::multimap<std::uint64_t, Value*> members;
  std::uint64_t bytes = 0;
};

/// One state of a block. It never changes, except that `call` gives way to `bytes` or `invention`.
struct Value {
  Value(std::uint64_t size, DType dtype, Origin origin, std::uint64_t seed = 0)
      : size(size), dtype(dtype), origin(origin), seed(seed) {}
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;
  ~Value() { leave_pool(); }

  void leave_pool() {
    if (pool == nullptr) return;
    pool->bytes -= place->first;
    system::own_memory() -= place->first;
    pool->members.erase(place);
    pool = nullptr;
  }

  std::uint64_t size;
  DType dtype;
  Origin origin;
  /// It follows from the inputs' seeds, so that a checkpointed pass is invented the same twice.
  std::uint64_t seed;
  /// All elements are equal, so that a sample gives them exactly.
  bool is_uniform = false;
  bool is_zero = false;
  /// From `torch.empty`.
  bool is_uninitialised = false;
  /// The program has put NaN or infinity into it, or into what it was made from.
  bool has_non_finite = false;
  /// It is never negative.
  bool is_positive = false;
  /// The length of its rows if it may hold logits, or zero.
  std::uint64_t logits_row = 0;

  std::shared_ptr<Call> call;
  std::size_t output = 0;
  std::shared_ptr<Bytes> bytes;
  std::optional<Invention> invention;

  Pool* pool = nullptr;
  std::multimap<std::uint64_t, Value*>::iterator place;
};

/// A tensor argument as it was when its operator ran.
struct Operand {
  ValuePtr value{};
  Layout layout{};
  /// The block's own origin, which a kernel that we cannot see may have made worse.
  Origin block_origin = Origin::known;
  /// The block's address. Zero for a tensor that is not on the GPU.
  std::uint64_t block = 0;
  bool is_written = false;
  /// An `out=` argument.
  bool is_out = false;

  [[nodiscard]] Origin origin() const { return std::max(block_origin, value->origin); }
};

struct Output {
  std::weak_ptr<Value> value{};
  Layout layout{};
  /// The argument that it is written into, or else its place among the results.
  std::optional<std::size_t> input{};
  std::size_t result = 0;
  /// It replaces all of its block.
  bool is_whole = true;
};

struct Call {
  OperatorRule rule{};
  /// The framework's operator, and the arguments that are no tensors. Null is a copy of bytes from
  /// the second input to the first.
  std::shared_ptr<void> arguments{};
  std::vector<Operand> inputs{};
  std::vector<Output> outputs{};
  std::optional<std::int64_t> dimension{};
  /// Another argument is NaN or infinite, or was worked out from an invented value.
  bool has_non_finite_argument = false;
  Origin arguments_origin = Origin::known;
  std::uint64_t seed = 0;
  /// In all its tensors: the measure of its cost.
  std::uint64_t elements = 0;
  /// The longest chain of calls that wait to be computed.
  std::uint32_t depth = 0;
  bool is_too_large = false;
  /// Its results keep their NaN and infinities, even if they are invented.
  bool keeps_non_finite = false;
};

/// A tensor for the CPU.
struct View {
  std::shared_ptr<Bytes> bytes{};
  Layout layout{};
};

/// The framework's kernels for the CPU.
class Kernels {
 public:
  virtual ~Kernels() = default;

  /// Runs `call` on `inputs`, and stores each result in the view at its place, if that has bytes.
  /// For each of `results`, whether it has the expected shape. Nothing if the call fails.
  virtual std::optional<std::vector<bool>> run(const Call& call, std::span<const View> inputs,
                                               std::span<const View> results, bool on_samples) = 0;

  virtual std::shared_ptr<Bytes> from_numbers(std::span<const double> numbers, DType dtype) = 0;
  virtual double mean_of(const View& view) = 0;
};

}  // namespace memgauge::values
