#include "probes/late_attach.hpp"

#include <atomic>
#include <bitset>
#include <mutex>
#include <thread>

namespace memgauge::probes {
namespace {

enum class Gate : std::uint8_t { open, closed, awaiting_snapshot };

struct LateAttach {
  std::mutex mutex;
  std::thread::id snapshot_thread;
  std::bitset<TorchDevice::most_indexes> marked;
  std::vector<Observation> since_mark;
};

std::atomic<Gate> gate{Gate::open};

LateAttach& late_attach() {
  static auto* const state = new LateAttach;  // Tensors are still freed after static destructors.
  return *state;
}

/// Keeps the observation for later if it follows the snapshot.
[[gnu::cold]] bool passes_gate(TorchDevice device, const Observation& observation) {
  if (gate == Gate::closed) return false;
  const std::scoped_lock lock(late_attach().mutex);
  if (gate == Gate::open) return true;
  if (late_attach().marked.test(device.unsigned_index()))
    late_attach().since_mark.push_back(observation);
  return false;
}

}  // namespace

void close_gpu_gate() { gate = Gate::closed; }

void expect_snapshot() {
  const std::scoped_lock lock(late_attach().mutex);
  late_attach().snapshot_thread = std::this_thread::get_id();
  gate = Gate::awaiting_snapshot;
}

void mark_snapshot(TorchDevice device) {
  if (gate != Gate::awaiting_snapshot) return;
  const std::scoped_lock lock(late_attach().mutex);
  if (late_attach().snapshot_thread == std::this_thread::get_id()) {
    late_attach().marked.set(device.unsigned_index());
  }
}

void adopt(const std::vector<Observation>& existing) {
  const std::scoped_lock lock(late_attach().mutex);
  for (const Observation& observation : existing) notify(observation);
  for (Observation& observation : late_attach().since_mark) {
    // Their stacks are gone, and this thread's would be wrong.
    if (auto* block = std::get_if<Allocated>(&observation)) block->adopted = true;
    if (auto* segment = std::get_if<SegmentAdded>(&observation)) segment->adopted = true;
    notify(observation);
  }
  late_attach().since_mark.clear();
  gate = Gate::open;
}

void notify_gpu(TorchDevice device, const Observation& observation) {
  if (gate.load(std::memory_order_acquire) == Gate::open || passes_gate(device, observation)) {
    notify(observation);
  }
}

}  // namespace memgauge::probes
