#include "recorder/stack_table.hpp"

#include "model/metadata.hpp"

namespace memgauge::recorder {
namespace {

std::atomic<const StackWalker*> current_walker{nullptr};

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

KnownStack& StackTable::find(std::uint64_t fingerprint, StackId base,
                             std::unique_lock<std::mutex>& lock) {
  const StackWalker* const walker = current_walker.load(std::memory_order_acquire);
  const std::uint64_t epoch =
      walker == nullptr ? 0 : walker->epoch->load(std::memory_order_acquire);
  const std::uint64_t key = mix(fingerprint, index_of(base));
  const auto at = known_.find(key);
  if (at != known_.end() && at->second.epoch == epoch) [[likely]]
    return at.value();
  // Some code has died since, but seldom any of this stack's.
  const std::uint64_t code = walker == nullptr ? 0 : walker->identify_code();
  if (at != known_.end() && at->second.code == code) {
    at.value().epoch = epoch;
    return at.value();
  }

  std::vector<FrameText> frames;
  if (walker != nullptr && fingerprint != 0) {
    lock.unlock();
    frames = walker->describe();
    lock.lock();
  }
  if (known_.size() >= events_->table_limit(base_known)) known_.clear();
  KnownStack& stack = known_[key] = intern(base, frames);
  stack.code = code;
  stack.epoch = epoch;
  return stack;
}

std::optional<StackId> StackTable::intern(StackId caller, const FrameText& frame) {
  Catalog& catalog = events_->catalog();
  const auto file = catalog.find(frame.file);
  const auto function = catalog.find(frame.function);
  if (file && function) {
    if (const auto known = catalog.find(Frame{caller, *file, *function, frame.line})) return known;
  }
  if (!events_->has_room(catalog.frame_count(), base_frames)) return std::nullopt;
  return catalog.intern(
      Frame{caller, catalog.intern(frame.file), catalog.intern(frame.function), frame.line});
}

KnownStack StackTable::intern(StackId base, const std::vector<FrameText>& frames) {
  Catalog& catalog = events_->catalog();
  KnownStack stack;
  stack.id = base;
  for (std::size_t i = frames.size(); i-- > 0;) {
    const FrameText& frame = frames[i];
    const std::optional<StackId> deeper = intern(stack.id, frame);
    if (!deeper) break;
    stack.id = *deeper;
    if (frame.module == 0) continue;
    if (stack.outer_module == 0) stack.outer_module = frame.module;
    stack.module = module_key(frame.module, frame.module_type);
  }
  const CodeMap code(events_->metadata(DeviceId::process, metadata::code_folders).value_or(""));
  static_cast<StackTraits&>(stack) = traits_of(catalog, code, stack.id);
  return stack;
}

TextId StackTable::module_key(std::uint64_t address, std::string_view type) {
  Catalog& catalog = events_->catalog();
  if (const auto known = modules_.find(address); known != modules_.end()) {
    // The address may have passed to another module.
    const std::string_view key = catalog[known->second];
    if (key.substr(key.find(' ') + 1) == type) return known->second;
  }
  if (!events_->has_room(module_count_, base_modules)) return TextId::none;
  return modules_[address] =
             catalog.intern(std::string(metadata::module_prefix) + std::to_string(++module_count_) +
                            " " + std::string(type));
}

}  // namespace memgauge::recorder
