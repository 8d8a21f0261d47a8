#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "model/event.hpp"

namespace memgauge::recorder {

/// Microseconds since it was made, never going back. Not thread-safe.
///
/// The system's clock waits for the processor's pipeline to drain, so it is read once a millisecond
/// and the processor's own counter fills in between. A counter that jumps only costs a reading.
class EventClock {
 public:
  Time now() {
    const std::uint64_t passed = ticks() - base_ticks_;
    if (passed >= ticks_in_span_) [[unlikely]] {
      return read_system();
    }
    return latest_ = std::max(latest_, base_ + ((passed * time_per_tick_) >> 32U));
  }

 private:
  static constexpr Time span = 1000;

  static std::uint64_t ticks() {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

  Time read_system() {
    const auto time = static_cast<Time>((std::chrono::steady_clock::now() - start_) /
                                        std::chrono::microseconds(1));
    base_ticks_ = ticks();
    base_ = time;
    if (const Time length = time - rated_at_; length >= 10 * span) {
      const std::uint64_t per_span = (base_ticks_ - rated_ticks_) / length * span;
      const bool is_plausible = per_span >= 100 * span && per_span <= 10'000 * span;
      ticks_in_span_ = is_plausible ? per_span : 0;
      time_per_tick_ = is_plausible ? (span << 32U) / per_span : 0;
      rated_at_ = time;
      rated_ticks_ = base_ticks_;
    }
    return latest_ = std::max(latest_, time);
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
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

}  // namespace memgauge::recorder
