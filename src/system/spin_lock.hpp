#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace memgauge::system {

/// A lock for a few nanoseconds of work. It costs one atomic instruction, where a mutex costs two
/// and two calls.
class SpinLock {
 public:
  void lock() {
    if (is_held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      wait();
  }

  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait() {
    // After some 20 µs, the holder has probably lost its core, and may need ours.
    constexpr int most_spins = 50'000;
    constexpr std::chrono::microseconds pause{20};
    int spins = 0;
    while (is_held_.load(std::memory_order_relaxed) ||
           is_held_.exchange(true, std::memory_order_acquire)) {
      if (spins++ >= most_spins) std::this_thread::sleep_for(pause);
    }
  }

  std::atomic<bool> is_held_{false};
};

}  // namespace memgauge::system
