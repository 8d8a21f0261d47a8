#include "monitor/host_sampler.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "model/size.hpp"
#include "monitor/background_thread.hpp"
#include "sensors/process_memory.hpp"

namespace memgauge::monitor {
namespace {

constexpr std::chrono::milliseconds sample_interval{5};
/// Smaller changes wait for a later sample, which keeps an idle job's file from growing.
constexpr std::uint64_t smallest_sampled_change = 256 * kib;
/// The mark wobbles a little by itself. A larger fall means that somebody has reset it.
constexpr std::uint64_t high_water_wobble = 4 * mib;

}  // namespace

HostSampler::HostSampler(Journal& journal, std::filesystem::path process)
    : journal_(&journal), process_(std::move(process)) {}

HostSampler::~HostSampler() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wanted_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void HostSampler::hold() {
  const std::scoped_lock lock(mutex_);
  ++holders_;
  if (asleep_) wanted_.notify_all();
  if (thread_.joinable()) return;
  try {
    thread_ = start_background_thread("memgauge-rss", [this] { run(); });
  } catch (const std::system_error&) {
    warn_once("sampler", "cannot start a thread; host memory is read only at stages' edges");
  }
}

void HostSampler::release() {
  const std::scoped_lock lock(mutex_);
  holders_ = std::max(holders_ - 1, 0);
}

void HostSampler::run() {
  std::unique_lock lock(mutex_);
  while (!wanted_.wait_for(lock, sample_interval, [this] { return stopping_; })) {
    if (holders_ == 0) {
      asleep_ = true;
      wanted_.wait(lock, [this] { return holders_ > 0 || stopping_; });
      asleep_ = false;
      continue;
    }
    lock.unlock();
    sample(smallest_sampled_change);
    lock.lock();
  }
}

void HostSampler::sample(std::uint64_t smallest_change) {
  const std::scoped_lock lock(sample_mutex_);
  const auto memory = sensors::read_resident_memory(process_);
  if (!memory) return;
  const bool mark_moved =
      memory->highest > high_water_ || memory->highest + high_water_wobble < high_water_;
  const std::uint64_t peak = mark_moved ? memory->highest : memory->now;
  const std::uint64_t change = std::max(peak, emitted_) - std::min(memory->now, emitted_);
  if (change == 0 || change < smallest_change) return;
  if (mark_moved) high_water_ = memory->highest;
  emitted_ = memory->now;
  const auto journal_lock = journal_->lock();
  journal_->emit(event::Totals{DeviceId::host, {memory->now, 0}, {peak, 0}});
}

}  // namespace memgauge::monitor
