#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "model/event.hpp"

namespace memgauge::tracking {

/// Microseconds since `start`, never going back. Not thread-safe.
///
/// The system's clock waits for the processor's pipeline to drain, so it is read once a millisecond
/// and the processor's own counter fills in between. A counter that jumps only costs a reading.
class EventClock {
 public:
  explicit EventClock(std::chrono::steady_clock::time_point start) : start_(start) {}

  Time now() {
    const std::uint64_t passed = ticks() - base_ticks_;
    if (passed >= ticks_in_span_) [[unlikely]] {
      return read_system();
    }
    return latest_ = std::max(latest_, base_ + ((passed * time_per_tick_) >> 32U));
  }

  /// What `now` last gave.
  [[nodiscard]] Time latest() const { return latest_; }

 private:
  static constexpr Time span = 1000;
  /// The counter's rate is measured over this long, and believed from 100 MHz to 10 GHz.
  static constexpr Time rating_time = 10 * span;
  static constexpr std::uint64_t fewest_ticks_in_span = 100 * span;
  static constexpr std::uint64_t most_ticks_in_span = 10'000 * span;

  static std::uint64_t ticks() {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

  [[gnu::noinline]] Time read_system() {
    const auto time = static_cast<Time>((std::chrono::steady_clock::now() - start_) /
                                        std::chrono::microseconds(1));
    base_ticks_ = ticks();
    base_ = time;
    if (const Time length = time - rated_at_; length >= rating_time) {
      const std::uint64_t per_span = (base_ticks_ - rated_ticks_) / length * span;
      const bool is_plausible = per_span >= fewest_ticks_in_span && per_span <= most_ticks_in_span;
      ticks_in_span_ = is_plausible ? per_span : 0;
      time_per_tick_ = is_plausible ? (span << 32U) / per_span : 0;
      rated_at_ = time;
      rated_ticks_ = base_ticks_;
    }
    return latest_ = std::max(latest_, time);
  }

  std::chrono::steady_clock::time_point start_;
  Time latest_ = 0;
  Time base_ = 0;
  std::uint64_t base_ticks_ = 0;
  /// Zero until the counter's rate is known.
  std::uint64_t ticks_in_span_ = 0;
  /// With 32 bits after the point.
  std::uint64_t time_per_tick_ = 0;
  Time rated_at_ = 0;
  std::uint64_t rated_ticks_ = ticks();
};

}  // namespace memgauge::tracking
