#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "values/value.hpp"

namespace memgauge::values {

/// The value of each block, by its address on the virtual GPU.
///
/// Values hold the framework's objects, so only a thread that has the framework's lock may let go
/// of one. `freed` and `touched` need no such lock: they leave that to the next `set`.
class BlockTable {
 public:
  /// `storage` is where a tensor's storage begins, and `layout` counts from there. What we have not
  /// seen written is invented.
  Operand find(std::uint64_t storage, Layout layout);

  void set(std::uint64_t block, ValuePtr value, Origin origin = Origin::known);

  void freed(std::uint64_t address, std::uint64_t size);

  /// A kernel that we cannot follow got this address, and may have written there. Zeros and
  /// uninitialised memory are taken for its output. Other contents stay, but count as invented.
  void touched(std::uint64_t address);

  /// What a CUDA graph writes is written again at each replay, where no operator is seen.
  void set_capturing(bool is_capturing);

  /// For `pthread_atfork`.
  std::mutex& mutex() { return mutex_; }

 private:
  struct Block {
    ValuePtr value;
    std::uint64_t size = 0;
    Origin origin = Origin::known;
    bool is_in_graph = false;
  };
  using Blocks = std::map<std::uint64_t, Block>;

  Blocks::iterator containing(std::uint64_t address);

  std::mutex mutex_;
  Blocks blocks_;
  std::vector<ValuePtr> dropped_;
  bool is_capturing_ = false;
};

}  // namespace memgauge::values
