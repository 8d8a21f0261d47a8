#include "tracking/stack_table.hpp"

#include <algorithm>
#include <functional>

namespace memgauge::tracking {
namespace {

std::atomic<const StackWalker*> current_walker{nullptr};

/// Past this many stacks, and some for each live block, the table starts again.
constexpr std::size_t base_stacks = 16'000;

KnownStack summarise(const std::vector<FrameText>& frames, const CodeMap& code) {
  const std::hash<std::string> hash;
  std::vector<FrameName> names(frames.size());
  std::uint64_t lines = 0;
  std::uint64_t outer_module = 0;
  std::uint64_t inner_module = 0;
  for (std::size_t i = frames.size(); i-- > 0;) {
    const FrameText& frame = frames[i];
    lines = hash_of(lines, hash(frame.file), hash(frame.function), frame.line);
    if (frame.module != 0) inner_module = frame.module;
    if (outer_module == 0) outer_module = frame.module;
    // One line may call several modules in turn.
    names[i] = {frame.file, frame.function, mix(lines, outer_module) | 1U};
  }
  KnownStack stack{traits_of(code, names)};
  stack.has_module = inner_module != 0;
  stack.place = mix(lines, inner_module);
  return stack;
}

}  // namespace

void set_stack_walker(const StackWalker* walker) { current_walker = walker; }

std::uint64_t StackTable::fingerprint() {
  const StackWalker* const walker = current_walker.load(std::memory_order_acquire);
  return walker == nullptr ? 0 : walker->fingerprint();
}

std::uint64_t StackTable::call_argument() noexcept {
  const StackWalker* const walker = current_walker.load(std::memory_order_acquire);
  return walker == nullptr ? 0 : walker->call_argument();
}

std::vector<FrameText> StackTable::describe() {
  const StackWalker* const walker = current_walker.load(std::memory_order_acquire);
  return walker == nullptr ? std::vector<FrameText>{} : walker->describe();
}

KnownStack& StackTable::find(std::uint64_t fingerprint, std::uint64_t live_blocks,
                             std::unique_lock<system::SpinLock>& lock) {
  const StackWalker* const walker = current_walker.load(std::memory_order_acquire);
  const std::uint64_t epoch =
      walker == nullptr ? 0 : walker->epoch->load(std::memory_order_acquire);
  const auto at = known_.find(mix(fingerprint, 0));
  if (at != known_.end() && at->second.epoch == epoch) [[likely]]
    return at.value();

  // Some code has died since, but seldom any of this stack's.
  const std::uint64_t code = walker == nullptr ? 0 : walker->identify_code();
  const bool is_same = at != known_.end() && at->second.code == code;
  KnownStack& stack = is_same ? at.value() : add(fingerprint, live_blocks, lock);
  stack.code = code;
  stack.epoch = epoch;
  return stack;
}

[[gnu::noinline]] KnownStack& StackTable::add(std::uint64_t fingerprint, std::uint64_t live_blocks,
                                              std::unique_lock<system::SpinLock>& lock) {
  const std::shared_ptr<const std::string> folders = code_folders_;
  lock.unlock();
  std::vector<FrameText> frames = fingerprint == 0 ? std::vector<FrameText>{} : describe();
  KnownStack stack = summarise(frames, CodeMap(*folders));
  lock.lock();

  most_live_blocks_ = std::max(most_live_blocks_, live_blocks);
  if (known_.size() >= table_limit(base_stacks, most_live_blocks_)) known_.clear();
  const auto [at, is_new] = known_.try_emplace(mix(fingerprint, 0));
  stack.number = is_new ? static_cast<StackNumber>(known_.size()) : at->second.number;
  ring_->push(NewStack{stack.number, std::move(frames)});
  return at.value() = stack;
}

}  // namespace memgauge::tracking
