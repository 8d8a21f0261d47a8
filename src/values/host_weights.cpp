#include "values/host_weights.hpp"

#include <algorithm>
#include <iterator>

namespace memgauge::values {

bool HostWeights::add(Range storage, bool is_mapped) {
  return storage.size > 0 && storage_at(storage.address) == 0 &&
         storages_.emplace(storage.address, Storage{storage.size, is_mapped}).second;
}

void HostWeights::remove(std::uint64_t storage) {
  const auto found = storages_.find(storage);
  if (found == storages_.end()) return;
  set_absent({storage, found->second.size}, false);
  storages_.erase(found);
}

std::uint64_t HostWeights::storage_at(std::uint64_t address) const {
  const auto after = storages_.upper_bound(address);
  if (after == storages_.begin()) return 0;
  const auto& [start, storage] = *std::prev(after);
  return address - start < storage.size ? start : 0;
}

void HostWeights::set_absent(Range range, bool is_absent) {
  const auto storage = storages_.find(storage_at(range.address));
  if (storage == storages_.end() || range.size == 0) return;
  const std::uint64_t end = std::min(range.end(), storage->first + storage->second.size);
  std::uint64_t removed = 0;
  auto at = absent_.upper_bound(range.address);
  if (at != absent_.begin() && std::prev(at)->second > range.address) --at;
  while (at != absent_.end() && at->first < end) {
    const auto [from, to] = *at;
    at = absent_.erase(at);
    removed += std::min(to, end) - std::max(from, range.address);
    if (from < range.address) absent_[from] = range.address;
    if (to > end) absent_[end] = to;
  }
  if (is_absent) absent_[range.address] = end;
  if (storage->second.is_mapped) return;
  unfilled_ = unfilled_ + (is_absent ? end - range.address : 0) - removed;
  peak_unfilled_ = std::max(peak_unfilled_, unfilled_);
}

bool HostWeights::has_absent(Range range) const {
  const auto after = absent_.lower_bound(range.end());
  return range.size > 0 && after != absent_.begin() && std::prev(after)->second > range.address;
}

bool HostWeights::should_skip(std::uint64_t bytes) {
  if (bytes < least_skipped) return false;
  if (computed_ + bytes > most_computed) return true;
  computed_ += bytes;
  return false;
}

}  // namespace memgauge::values
