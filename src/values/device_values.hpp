#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "values/block_table.hpp"
#include "values/budget.hpp"
#include "values/evaluator.hpp"

namespace memgauge::values {

/// A tensor that an operator has returned, in a block of its own.
struct NewTensor {
  std::uint64_t block = 0;
  Layout layout{};
  /// Its place among the results.
  std::size_t result = 0;
};

/// Follows what is written to the virtual GPU. Only `blocks()` may be used by two threads at once.
class DeviceValues {
 public:
  DeviceValues(Kernels& kernels, std::uint64_t budget)
      : budget_(budget), evaluator_(kernels, budget_) {}

  BlockTable& blocks() { return blocks_; }
  Budget& budget() { return budget_; }
  Evaluator& evaluator() { return evaluator_; }

  /// Whether `record` may keep this call, and so needs its `arguments`.
  static bool may_compute(const Call& call);

  /// Gives new values to all that a call has written or returned.
  void record(Call call, std::span<const NewTensor> results);

  /// Readies a call whose result is needed at once, for `Evaluator::inputs_of`.
  void prepare(Call& call) const;

  /// The origin of its result. It is final once the inputs are settled.
  static Origin origin_of(const Call& call);
  /// The same for an answer that may have come from samples.
  static Origin origin_of_answer(const Call& call);

  /// False if it is to read as zeros. A checkpoint is a long run of large downloads, and zeros
  /// take no time to make and no room in a dry run's files.
  bool admits_download(const Operand& source);

  // Copies that no operator stands for. `times` copies lie one after another.
  void upload(std::uint64_t to, std::span<const std::byte> memory, Origin origin);
  void copy(std::uint64_t to, std::uint64_t from, std::uint64_t size, std::uint64_t times,
            Origin origin);
  Operand bytes_at(std::uint64_t address, std::uint64_t size);

 private:
  void write_bytes(std::uint64_t to, Operand source, std::uint64_t times, Origin origin);
  bool share_if_plain_copy(const Call& call, std::span<const NewTensor> results);
  void invent_results(const Call& call, std::span<const NewTensor> results);
  void keep_call(const std::shared_ptr<Call>& call, std::span<const NewTensor> results);

  Budget budget_;
  Evaluator evaluator_;
  BlockTable blocks_;
  /// In large downloads of floats, since a model last ran or new data came.
  std::uint64_t downloaded_ = 0;
};

}  // namespace memgauge::values
