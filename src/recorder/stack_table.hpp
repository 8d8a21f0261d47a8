#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/stack_traits.hpp"
#include "recorder/event_stream.hpp"

namespace memgauge::recorder {

struct FrameText {
  std::string file;
  std::string function;
  std::uint32_t line = 0;
  /// If the frame calls a module: its address, which is only a key, and its class.
  std::uint64_t module = 0;
  std::string module_type{};
};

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
  StackId id = StackId::none;
  /// The innermost module's key, and the outermost module's address.
  TextId module = TextId::none;
  std::uint64_t outer_module = 0;
  /// It has added a node to an autograd graph.
  bool builds_graph = false;
  /// The site last used with this stack, which is nearly always the next one too.
  SiteId last_site = SiteId::none;
  /// What `StackWalker::identify_code` gave, and the last epoch in which it did.
  std::uint64_t code = 0;
  std::uint64_t epoch = 0;
};

/// Turns the calling thread's stack into a StackId. A stack seen before costs one look-up.
class StackTable {
 public:
  explicit StackTable(EventStream& events) : events_(&events) {}

  /// Call before taking the event stream's lock, so that threads walk their stacks side by side.
  static std::uint64_t fingerprint();
  static std::uint64_t call_argument() noexcept;
  /// The calling thread's stack, innermost first.
  static std::vector<FrameText> describe();

  /// The thread's stack, on top of `base`. Lets go of `lock` to read a new stack's names.
  /// The result is valid until the lock is next released.
  KnownStack& find(std::uint64_t fingerprint, StackId base, std::unique_lock<std::mutex>& lock);

  /// The metadata key that names a module. None once there are too many.
  TextId module_key(std::uint64_t address, std::string_view type);
  [[nodiscard]] std::size_t module_count() const { return module_count_; }

 private:
  // See EventStream::has_room.
  static constexpr std::size_t base_modules = 8'000;
  static constexpr std::size_t base_frames = 30'000;
  static constexpr std::size_t base_known = 16'000;

  std::optional<StackId> intern(StackId caller, const FrameText& frame);
  KnownStack intern(StackId base, const std::vector<FrameText>& frames);

  EventStream* events_;
  tsl::robin_map<std::uint64_t, KnownStack> known_;
  std::unordered_map<std::uint64_t, TextId> modules_;
  std::size_t module_count_ = 0;
};

}  // namespace memgauge::recorder
