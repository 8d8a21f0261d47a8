#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "monitor/journal.hpp"

namespace memgauge::monitor {

struct FrameText {
  std::string file;
  std::string function;
  std::uint32_t line = 0;
};

/// Reads the calling thread's stack in a host language. Must take no lock and allocate no tensor.
struct StackWalker {
  /// Equal for equal stacks while `epoch` stays the same. Zero when there is no stack.
  std::uint64_t (*fingerprint)() noexcept;
  /// Innermost first.
  std::vector<FrameText> (*describe)();
  const std::atomic<std::uint64_t>* epoch;
};

/// Null turns stacks off.
void set_stack_walker(const StackWalker* walker);

struct KnownStack {
  StackId id = StackId::none;
  bool in_module = false;
  /// How many `Optimizer.step` calls are under way.
  std::uint8_t optimizer_depth = 0;
  /// The site last used with this stack, which is nearly always the next one too.
  SiteId last_site = SiteId::none;
};

/// Turns the calling thread's stack into a StackId. A stack seen before costs one look-up.
class StackTable {
 public:
  explicit StackTable(Journal& journal) : journal_(&journal) {}

  /// Call before taking the journal's lock, so that threads walk their stacks side by side.
  static std::uint64_t fingerprint();

  /// The thread's stack, on top of `base`. Lets go of `lock` to read a new stack's names.
  /// The result is valid until the lock is next released.
  KnownStack& find(std::uint64_t fingerprint, StackId base, std::unique_lock<std::mutex>& lock);

 private:
  KnownStack intern(StackId base, const std::vector<FrameText>& frames);

  Journal* journal_;
  std::uint64_t epoch_ = 0;
  tsl::robin_map<std::uint64_t, KnownStack> known_;
};

}  // namespace memgauge::monitor
