#pragma once

#include <chrono>
#include <cstddef>
#include <utility>
#include <vector>

#include "tracking/event_clock.hpp"
#include "tracking/record.hpp"

namespace memgauge::tracking {

inline void prefetch_for_writing([[maybe_unused]] const void* address) {
#if defined(__x86_64__)
  asm("prefetchw (%0)" : : "r"(address));  // The builtin needs a flag for it.
#elif defined(__GNUC__)
  __builtin_prefetch(address, 1);
#endif
}

/// Pages of records, which go round: hooks fill them, and the recorder empties and returns them.
///
/// While the recorder keeps up, the same few pages are used, and stay in the processor's cache.
/// When it falls behind, pages are added. No record is ever dropped. Needs the tracker's lock.
class RecordRing {
 public:
  using Page = std::vector<Record>;

  enum class Backlog : std::uint8_t {
    small,
    /// Enough to be worth waking the recorder's thread.
    worth_reading,
    /// The writer must wait until it has been read.
    full
  };

  static constexpr std::size_t page_records = 256;
  /// A wake-up costs the hook a system call, and a reading must first work off what is waiting.
  static constexpr std::size_t pages_to_wake = 8;
  /// 20 MiB, which outlasts the checkpoint of a million blocks.
  static constexpr std::size_t most_pages = 1024;

  explicit RecordRing(std::chrono::steady_clock::time_point start) : clock_(start) {}

  template <class Kind>
  void push(Kind&& kind) {
    make_room();
    current_.emplace_back(clock_.now(), std::forward<Kind>(kind));
  }

  /// For the commonest records, which the caller fills in. To copy fields that were stored a moment
  /// ago stalls the processor.
  template <class Kind>
  [[gnu::always_inline]] Kind& push_empty() {
    make_room();
    return *std::get_if<Kind>(&current_.emplace_back(clock_.now(), std::in_place_type<Kind>).body);
  }

  [[nodiscard]] EventClock& clock() { return clock_; }

  /// Each rise of the backlog is told once.
  Backlog take_backlog() { return std::exchange(backlog_, Backlog::small); }

  /// Takes back `pages`, which must be empty ones, and gives those that hold records, in order.
  /// Returns the number of empty pages that the ring now has.
  std::size_t exchange(std::vector<Page>& pages) {
    for (Page& page : pages) spare_.push_back(std::move(page));
    pages.clear();
    if (!current_.empty()) filled_.push_back(std::exchange(current_, {}));
    pages.swap(filled_);
    return spare_.size();
  }

 private:
  [[gnu::always_inline]] void make_room() {
    if (current_.size() == current_.capacity()) [[unlikely]] {
      turn_page();
    }
    // The recorder's core had the page last, and PyTorch's next lock would wait for our stores.
    if (current_.size() + records_ahead < current_.capacity()) {
      prefetch_for_writing(current_.data() + current_.size() + records_ahead);
    }
  }

  [[gnu::noinline]] void turn_page() {
    if (!current_.empty()) filled_.push_back(std::exchange(current_, {}));
    if (filled_.size() >= most_pages) {
      backlog_ = Backlog::full;
    } else if (filled_.size() == pages_to_wake) {
      backlog_ = Backlog::worth_reading;
    }
    if (!spare_.empty()) {
      current_ = std::move(spare_.back());
      spare_.pop_back();
    }
    current_.reserve(page_records);
  }

  static constexpr std::size_t records_ahead = 2;

  Page current_;
  Backlog backlog_ = Backlog::small;
  EventClock clock_;
  std::vector<Page> filled_;
  std::vector<Page> spare_;
};

}  // namespace memgauge::tracking
