#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/recording/recording_buffer.hpp"
#include "ledger/ledger.hpp"
#include "ledger/own_allocations.hpp"
#include "model/catalog.hpp"

namespace memgauge::recorder {

/// A recording's share of the event stream.
struct RecordingSink {
  RecordingSink(const Catalog& catalog, const Ledger& shared, std::optional<Ledger> own,
                formats::ChunkLimits limits)
      : own_ledger(std::move(own)), buffer(catalog, own_ledger ? *own_ledger : shared, limits) {}

  /// Peaks count from a recording's start, so only the first can share the stream's ledger.
  std::optional<Ledger> own_ledger;
  formats::RecordingBuffer buffer;
};

/// Passes each event to the ledger and to every recording.
///
/// Lock it, as with `std::scoped_lock`, around every other call. A hook may have to wait for that
/// lock inside PyTorch's allocator lock, so its holder must not call PyTorch or Python, or do I/O.
class EventStream {
 public:
  EventStream();
  EventStream(const EventStream&) = delete;
  EventStream& operator=(const EventStream&) = delete;
  virtual ~EventStream() = default;

  /// The ledger then holds all that hooks had seen before this call.
  void lock();
  void unlock();

  [[nodiscard]] Catalog& catalog() { return catalog_; }
  [[nodiscard]] const Ledger& ledger() const { return ledger_; }
  /// When the lock was taken, which is the time that new events get.
  [[nodiscard]] Time now() const { return now_; }

  template <class Kind>
  void emit(const Kind& event) {
    if (frozen_ && !std::is_same_v<Kind, event::Metadata>) return;
    ledger_.apply(now_, event);
    for (RecordingSink& sink : sinks_) {
      if (sink.own_ledger) sink.own_ledger->apply(now_, event);
      sink.buffer.add(now_, event);
    }
    if constexpr (requires(OwnAllocations& own) { own.add(event); }) {
      if (!watches_.empty()) [[unlikely]]
        pass_to_watches(event);
    }
  }

  void set_metadata(DeviceId device, std::string_view key, std::string_view value);
  [[nodiscard]] std::optional<std::string_view> metadata(DeviceId device,
                                                         std::string_view key) const;
  /// Metadata about the process for one recording alone. No later checkpoint repeats it.
  void add_final_metadata(RecordingSink& sink, std::string_view key, std::string_view value);

  /// Printed once the lock is released, since stderr may block.
  void warn_later(std::string warning) { warning_ = std::move(warning); }

  virtual RecordingSink& add_sink(formats::ChunkLimits limits);
  void remove_sink(const RecordingSink& sink);

  /// It gets events for as long as somebody keeps it. Use it only with the lock.
  std::shared_ptr<OwnAllocations> watch_allocations();

  /// The program is over. Recordings keep its last state rather than the interpreter's teardown.
  void freeze() { frozen_ = !sinks_.empty(); }
  [[nodiscard]] bool is_recording() const { return !sinks_.empty() && !frozen_; }
  [[nodiscard]] bool is_frozen() const { return frozen_; }

 protected:
  /// Called with the lock, to emit the events that are waiting.
  virtual void catch_up() noexcept {}
  /// Time never goes back.
  void advance_to(Time time) { now_ = std::max(now_, time); }
  [[nodiscard]] std::chrono::steady_clock::time_point start() const { return start_; }
  [[nodiscard]] bool is_awaited() const { return waiting_threads_ > 0; }

 private:
  template <class Kind>
  [[gnu::noinline]] void pass_to_watches(const Kind& event) {
    std::erase_if(watches_, [&event](const std::weak_ptr<OwnAllocations>& each) {
      const auto watch = each.lock();
      if (watch) watch->add(event);
      return !watch;
    });
  }

  std::mutex mutex_;
  std::atomic<int> waiting_threads_{0};
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Time now_ = 0;
  Catalog catalog_;
  Ledger ledger_;
  std::list<RecordingSink> sinks_;
  std::vector<std::weak_ptr<OwnAllocations>> watches_;
  bool frozen_ = false;
  std::string warning_;
};

}  // namespace memgauge::recorder
