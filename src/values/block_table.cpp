#include "values/block_table.hpp"

#include <utility>

namespace memgauge::values {

BlockTable::Blocks::iterator BlockTable::containing(std::uint64_t address) {
  auto found = blocks_.upper_bound(address);
  if (found == blocks_.begin()) return blocks_.end();
  --found;
  return address - found->first < found->second.size ? found : blocks_.end();
}

Operand BlockTable::find(std::uint64_t storage, Layout layout) {
  const std::scoped_lock lock(mutex_);
  const auto found = containing(storage);
  if (found == blocks_.end()) {
    auto value = std::make_shared<Value>(layout.end(), layout.dtype, Origin::invented);
    return {std::move(value), std::move(layout), Origin::invented, storage};
  }
  layout.offset += storage - found->first;
  return {found->second.value, std::move(layout), found->second.origin, found->first};
}

void BlockTable::set(std::uint64_t block, ValuePtr value, Origin origin) {
  std::vector<ValuePtr> dropped;  // First, so that it is destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  Block& entry = blocks_[block];
  entry.size = value->size;
  entry.is_in_graph |= is_capturing_;
  entry.origin = entry.is_in_graph ? Origin::invented : origin;
  dropped.swap(dropped_);
  dropped.push_back(std::exchange(entry.value, std::move(value)));
}

void BlockTable::freed(std::uint64_t address, std::uint64_t size) {
  const std::scoped_lock lock(mutex_);
  for (auto at = blocks_.lower_bound(address); at != blocks_.end() && at->first < address + size;) {
    dropped_.push_back(std::move(at->second.value));
    at = blocks_.erase(at);
  }
}

void BlockTable::touched(std::uint64_t address) {
  const std::scoped_lock lock(mutex_);
  const auto found = containing(address);
  if (found == blocks_.end()) return;
  Block& block = found->second;
  block.origin = Origin::invented;
  block.is_in_graph |= is_capturing_;
  if (block.value->is_zero || block.value->is_uninitialised) {
    dropped_.push_back(std::exchange(
        block.value, std::make_shared<Value>(block.size, block.value->dtype, Origin::invented)));
  }
}

void BlockTable::set_capturing(bool is_capturing) {
  const std::scoped_lock lock(mutex_);
  is_capturing_ = is_capturing;
}

}  // namespace memgauge::values
