#include "recorder/poller.hpp"

#include <algorithm>
#include <utility>

#include "system/background_thread.hpp"
#include "system/cpu_budget.hpp"

namespace memgauge::recorder {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds patience{500};
constexpr std::chrono::seconds longest_pause{60};
/// Keeps a sensor to half a percent of a core.
constexpr int pause_per_poll_cost = 200;

}  // namespace

Poller::Poller(const char* name, std::chrono::milliseconds interval, std::function<void()> poll) {
  system::start_background_thread(name, [shared = shared_, interval, poll = std::move(poll)] {
    run(*shared, interval, poll);
  }).detach();
}

Poller::~Poller() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->stopping = true;
  shared_->changed.notify_all();
}

void Poller::run(Shared& shared, std::chrono::milliseconds interval,
                 const std::function<void()>& poll) {
  std::unique_lock lock(shared.mutex);
  std::chrono::nanoseconds last_cost{};
  while (!shared.stopping) {
    const std::uint64_t asked = shared.asked;
    lock.unlock();
    const auto start = system::thread_cpu_time();
    poll();
    // One dear poll, such as the first, which loads a library, says nothing about the next.
    const std::chrono::nanoseconds cost = system::thread_cpu_time() - start;
    const auto pause = std::clamp<Clock::duration>(pause_per_poll_cost * std::min(cost, last_cost),
                                                   interval, longest_pause);
    last_cost = cost;
    lock.lock();
    shared.done = asked;
    shared.changed.notify_all();
    shared.changed.wait_for(lock, pause, [&] { return shared.stopping || shared.asked > asked; });
  }
}

void Poller::poll_now() {
  std::unique_lock lock(shared_->mutex);
  const std::uint64_t asked = ++shared_->asked;
  shared_->changed.notify_all();
  shared_->changed.wait_for(lock, patience, [&] { return shared_->done >= asked; });
}

}  // namespace memgauge::recorder
