#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "model/stack_traits.hpp"
#include "system/spin_lock.hpp"
#include "tracking/record_ring.hpp"

namespace memgauge::tracking {

/// Reads the calling thread's stack in a host language. Must take no lock and allocate no tensor.
struct StackWalker {
  /// Equal for equal stacks in the same innermost module, while `epoch` stays the same. Zero when
  /// there is no stack.
  std::uint64_t (*fingerprint)() noexcept;
  /// Innermost first.
  std::vector<FrameText> (*describe)();
  const std::atomic<std::uint64_t>* epoch;
  /// The address of the first argument of the outermost module's call, or zero.
  std::uint64_t (*call_argument)() noexcept;
  /// With the fingerprint, equal for equal stacks in any epoch. It costs more, and is asked of a
  /// stack once in each.
  std::uint64_t (*identify_code)() noexcept;
};

/// Null turns stacks off.
void set_stack_walker(const StackWalker* walker);

struct KnownStack : StackTraits {
  /// It has added a node to an autograd graph.
  bool builds_graph = false;
  /// One of its frames is known to call a module.
  bool has_module = false;
  StackNumber number{};
  /// A hash of its lines and its innermost module.
  std::uint64_t place = 0;
  /// The last epoch in which `StackWalker::identify_code` gave `code`.
  std::uint64_t epoch = 0;
  std::uint64_t code = 0;
};

/// Numbers the stacks that allocate. A stack seen before costs one look-up, and a new one is
/// described in the ring. Needs the tracker's lock, but for the static functions.
class StackTable {
 public:
  explicit StackTable(RecordRing& ring) : ring_(&ring) {}

  /// Call before taking the lock, so that threads walk their stacks side by side.
  static std::uint64_t fingerprint();
  static std::uint64_t call_argument() noexcept;
  /// The calling thread's stack, innermost first.
  static std::vector<FrameText> describe();

  /// The calling thread's stack. Lets go of `lock` to read a new stack's names. The result is valid
  /// until the lock is next released.
  KnownStack& find(std::uint64_t fingerprint, std::uint64_t live_blocks,
                   std::unique_lock<system::SpinLock>& lock);

  /// The value of `metadata::code_folders`.
  void set_code_folders(std::string_view folders) {
    code_folders_ = std::make_shared<const std::string>(folders);
  }

 private:
  KnownStack& add(std::uint64_t fingerprint, std::uint64_t live_blocks,
                  std::unique_lock<system::SpinLock>& lock);

  RecordRing* ring_;
  tsl::robin_map<std::uint64_t, KnownStack> known_;
  std::shared_ptr<const std::string> code_folders_ = std::make_shared<const std::string>();
  std::uint64_t most_live_blocks_ = 0;
};

}  // namespace memgauge::tracking
