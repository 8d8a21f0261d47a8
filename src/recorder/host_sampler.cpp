#include "recorder/host_sampler.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "model/metadata.hpp"
#include "model/size.hpp"
#include "sensors/heap.hpp"
#include "sensors/process_memory.hpp"
#include "system/background_thread.hpp"
#include "system/own_memory.hpp"

namespace memgauge::recorder {
namespace {

constexpr std::chrono::milliseconds sample_interval{5};
constexpr std::chrono::milliseconds quiet_interval{20};
constexpr std::chrono::milliseconds longest_unread{200};
/// Smaller changes wait for a later sample, which keeps an idle job's file from growing.
constexpr std::uint64_t smallest_sampled_change = 256 * kib;
/// The mark wobbles a little by itself. A larger fall means that somebody has reset it.
constexpr std::uint64_t high_water_wobble = 4 * mib;
constexpr std::chrono::milliseconds longest_slow_interval{5000};
/// malloc is asked again only after memory has moved by this much.
constexpr std::uint64_t smallest_heap_change = 2 * mib;
/// Keeps sampling to two thirds of a percent of a core.
constexpr int pause_per_sample_cost = 150;

std::uint64_t distance(std::uint64_t a, std::uint64_t b) { return std::max(a, b) - std::min(a, b); }

}  // namespace

HostSampler::HostSampler(EventStream& events, const DeviceTracker& devices,
                         std::filesystem::path process)
    : events_(&events), devices_(&devices), process_(std::move(process)) {}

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
    thread_ = system::start_background_thread("memgauge-rss", [this] { run(); });
  } catch (const std::system_error&) {
    const char* const why = "cannot start a thread; host memory is read only at stages' edges";
    system::note_gap(why);
    system::warn_once("sampler", why);
  }
}

void HostSampler::release() {
  const std::scoped_lock lock(mutex_);
  holders_ = std::max(holders_ - 1, 0);
}

void HostSampler::run() {
  std::unique_lock lock(mutex_);
  std::chrono::nanoseconds pause = sample_interval;
  std::uint64_t faults = 0;
  system::CpuBudget::Clock::time_point read_at;
  while (!wanted_.wait_for(lock, pause, [this] { return stopping_; })) {
    if (holders_ == 0) {
      asleep_ = true;
      wanted_.wait(lock, [this] { return holders_ > 0 || stopping_; });
      asleep_ = false;
      continue;
    }
    lock.unlock();
    // Resident memory cannot rise without a page fault, and those are far cheaper to count.
    const std::uint64_t faults_now = sensors::count_page_faults();
    const bool may_have_risen = std::exchange(faults, faults_now) != faults_now || faults_now == 0;
    const auto now = system::CpuBudget::Clock::now();
    pause = std::min<std::chrono::nanoseconds>(2 * pause, quiet_interval);
    if (may_have_risen || now - read_at >= longest_unread) {
      const auto start = system::thread_cpu_time();
      sample(smallest_sampled_change);
      read_at = now;
      if (may_have_risen) {
        pause = std::clamp<std::chrono::nanoseconds>(
            pause_per_sample_cost * (system::thread_cpu_time() - start), sample_interval,
            quiet_interval);
      }
    }
    read_slow_gauges();
    lock.lock();
  }
}

void HostSampler::sample(std::uint64_t smallest_change) {
  const std::scoped_lock lock(sample_mutex_);
  const auto memory = sensors::read_resident_memory(process_);
  if (!memory) return;
  is_bare_ = memory->is_bare;
  const bool mark_moved =
      memory->highest > high_water_ || memory->highest + high_water_wobble < high_water_;
  const std::uint64_t peak = mark_moved ? memory->highest : memory->now;
  const std::uint64_t change = std::max(peak, emitted_) - std::min(memory->now, emitted_);
  if (change == 0 || change < smallest_change) return;
  if (mark_moved) high_water_ = memory->highest;
  emitted_ = memory->now;
  const std::scoped_lock events_lock(*events_);
  events_->emit(event::Totals{DeviceId::host, {memory->now, 0}, {peak, 0}});
  const auto anonymous = mapped_ ? saturating_sub(memory->now, *mapped_) : memory->anonymous;
  if (!anonymous || !events_->is_recording()) return;
  other_anonymous_ =
      saturating_sub(*anonymous, devices_->private_cpu_bytes() + system::own_memory());
  events_->emit(event::HostRead{event::Gauge::other_anonymous, other_anonymous_});
}

void HostSampler::read_for_bare_kernel(bool is_forked) {
  const auto mapped = sensors::read_mapped_memory(process_);
  const std::scoped_lock lock(sample_mutex_);
  if (mapped) mapped_ = mapped;
  const std::scoped_lock events_lock(*events_);
  const auto note = [this](std::string_view prefix, const char* topic, const char* text) {
    events_->set_metadata(DeviceId::process, std::string(prefix) + topic, text);
  };
  note(metadata::notice_prefix, "bare_kernel",
       "this operating system reports little about memory (gVisor does so): brief spikes of host "
       "memory can be "
       "missed, and so can workers that copy the dataset");
  if (is_forked) {
    note(metadata::unknown_prefix, "worker_growth",
         "this kernel does not say which pages are shared");
  }
  if (mapped_) return;
  const char* const why = "this kernel does not tell a process's own memory from mapped files";
  note(metadata::unknown_prefix, "host_leak", why);
  note(metadata::notice_prefix, "host_leak",
       "on this kernel, only tensors are checked for host leaks");
}

void HostSampler::read_slow_gauges() {
  const auto now = system::CpuBudget::Clock::now();
  if (now < next_slow_reading_ || !budget_.has_credit()) return;
  // Spreads the first readings over however long the process turns out to live.
  next_slow_reading_ = now + std::clamp<system::CpuBudget::Clock::duration>(
                                 (now - born_) / 2, shortest_slow_interval, longest_slow_interval);
  std::unique_lock lock(*events_);
  if (!events_->is_recording()) return;
  const bool is_forked = events_->metadata(DeviceId::process, metadata::forked).has_value();
  lock.unlock();
  if (!is_forked) next_slow_reading_ = now + shortest_slow_interval;

  const auto start = system::thread_cpu_time();
  const auto emit = [this](event::Gauge gauge, std::uint64_t bytes) {
    const std::scoped_lock emitting(*events_);
    events_->emit(event::HostRead{gauge, bytes});
  };
  if (const std::uint64_t anonymous = other_anonymous_;
      distance(anonymous, anonymous_at_malloc_reading_) >= smallest_heap_change) {
    anonymous_at_malloc_reading_ = anonymous;
    if (const auto free = sensors::read_malloc_free()) {
      emit(event::Gauge::malloc_free, std::min(*free, anonymous));
    }
  }
  if (is_bare_) {
    read_for_bare_kernel(is_forked);
  } else if (is_forked) {
    if (const auto bytes = sensors::read_unshared_memory(process_))
      emit(event::Gauge::unshared, *bytes);
  }
  budget_.spend(system::thread_cpu_time() - start);
}

}  // namespace memgauge::recorder
