#pragma once

#include <chrono>
#include <list>
#include <mutex>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "formats/recording/recording_buffer.hpp"
#include "ledger/ledger.hpp"
#include "model/catalog.hpp"
#include "recorder/event_clock.hpp"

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

/// The process's one event stream: each event updates the ledger and joins every recording.
///
/// Hold `lock()` around every other call. It is taken inside PyTorch's allocator lock, so its
/// holder must not call PyTorch or Python, or do I/O.
class EventStream {
 public:
  EventStream();

  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  [[nodiscard]] Catalog& catalog() { return catalog_; }
  [[nodiscard]] const Ledger& ledger() const { return ledger_; }

  template <class Kind>
  void emit(const Kind& event) {
    if (frozen_ && !std::is_same_v<Kind, event::Metadata>) return;
    const Time time = sinks_.empty() ? ledger_.state().time : clock_.now();
    ledger_.apply(time, event);
    for (RecordingSink& sink : sinks_) {
      if (sink.own_ledger) sink.own_ledger->apply(time, event);
      sink.buffer.add(time, event);
    }
  }

  void set_metadata(DeviceId device, std::string_view key, std::string_view value);
  [[nodiscard]] std::optional<std::string_view> metadata(DeviceId device,
                                                         std::string_view key) const;

  /// Metadata about the process for one recording alone. No later checkpoint repeats it.
  void add_final_metadata(RecordingSink& sink, std::string_view key, std::string_view value);

  /// Whether a table of `count` entries may take another. Tables grow with the program's live
  /// blocks, but not with its age. The first refusal is noted for the report.
  bool has_room(std::size_t count, std::size_t base) {
    if (count < table_limit(base)) [[likely]]
      return true;
    note_full_table();
    return false;
  }
  [[nodiscard]] std::size_t table_limit(std::size_t base) const {
    return base + (4 * ledger_.state().most_blocks_in_use);
  }

  RecordingSink& add_sink(formats::ChunkLimits limits = {});
  void remove_sink(const RecordingSink& sink);

  /// The program is over. Recordings keep its last state rather than the interpreter's teardown.
  void freeze() { frozen_ = !sinks_.empty(); }
  [[nodiscard]] bool is_recording() const { return !sinks_.empty() && !frozen_; }
  [[nodiscard]] bool is_frozen() const { return frozen_; }

 private:
  void note_full_table();

  std::mutex mutex_;
  EventClock clock_;
  Catalog catalog_;
  Ledger ledger_;
  std::list<RecordingSink> sinks_;
  bool frozen_ = false;
  bool has_full_table_ = false;
};

}  // namespace memgauge::recorder
