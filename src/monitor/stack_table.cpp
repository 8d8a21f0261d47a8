#include "monitor/stack_table.hpp"

namespace memgauge::monitor {
namespace {

std::atomic<const StackWalker*> current_walker{nullptr};

}  // namespace

void set_stack_walker(const StackWalker* walker) { current_walker = walker; }

std::uint64_t StackTable::fingerprint() {
  const StackWalker* const walker = current_walker.load(std::memory_order_acquire);
  return walker == nullptr ? 0 : walker->fingerprint();
}

KnownStack& StackTable::find(std::uint64_t fingerprint, StackId base,
                             std::unique_lock<std::mutex>& lock) {
  const StackWalker* const walker = current_walker.load(std::memory_order_acquire);
  if (walker != nullptr && walker->epoch->load(std::memory_order_acquire) != epoch_) {
    epoch_ = walker->epoch->load();
    known_.clear();
  }
  const std::uint64_t key = mix(fingerprint, index_of(base));
  if (const auto at = known_.find(key); at != known_.end()) return at.value();

  std::vector<FrameText> frames;
  if (walker != nullptr && fingerprint != 0) {
    lock.unlock();
    frames = walker->describe();
    lock.lock();
  }
  return known_[key] = intern(base, frames);
}

KnownStack StackTable::intern(StackId base, const std::vector<FrameText>& frames) {
  Catalog& catalog = journal_->catalog();
  KnownStack stack{.id = base};
  for (std::size_t i = frames.size(); i-- > 0;) {
    const auto& [file, function, line] = frames[i];
    stack.id =
        catalog.intern(Frame{stack.id, catalog.intern(file), catalog.intern(function), line});
    stack.in_module |= function == "_call_impl" && file.ends_with("torch/nn/modules/module.py");
    if (function == "wrapper" && file.ends_with("torch/optim/optimizer.py")) {
      ++stack.optimizer_depth;
    }
  }
  return stack;
}

}  // namespace memgauge::monitor
