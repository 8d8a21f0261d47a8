#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "recorder/device_tracker.hpp"
#include "recorder/event_stream.hpp"
#include "recorder/site_table.hpp"
#include "tracking/tracker.hpp"

namespace memgauge::recorder {

/// The event stream of the watched process, whose events come from the tracker's ring.
///
/// A thread of ours reads the ring whenever it has a backlog. Whoever takes the lock reads the
/// rest, so a figure is exact at once, and a recording lacks nothing when it is written.
class ProcessStream final : public EventStream {
 public:
  ProcessStream();
  ProcessStream(const ProcessStream&) = delete;
  ProcessStream& operator=(const ProcessStream&) = delete;
  ~ProcessStream() override;

  // These need no lock.
  tracking::Tracker& tracker() { return tracker_; }
  /// A recording starts it by itself. Without it, hooks read their own backlog: a program that only
  /// imports memgauge gets no thread, which would make its `fork` unsafe.
  void start_thread();

  DeviceTracker& devices() { return devices_; }
  SiteTable& sites() { return sites_; }
  /// A CUDA graph is being captured, or a private pool is in use.
  [[nodiscard]] bool has_open_pool() const { return open_pools_ > 0; }

  RecordingSink& add_sink(formats::ChunkLimits limits) override;

 private:
  void catch_up() noexcept override;
  void adjust_pages(std::size_t spare);
  void apply(const tracking::Record::Body& record);
  void on_backlog(tracking::RecordRing::Backlog backlog);
  bool wake_thread();
  void run();

  /// On cache lines of its own, since hooks write it while our thread writes the rest.
  static constexpr std::size_t cache_line = 64;
  alignas(cache_line) tracking::Tracker tracker_;
  alignas(cache_line) SiteTable sites_{*this};
  DeviceTracker devices_{*this, tracker_};
  std::vector<tracking::RecordRing::Page> pages_;
  tracking::StreamChange stream_;
  int open_pools_ = 0;
  /// After an error, later records may name what was never defined.
  bool is_broken_ = false;

  std::mutex thread_mutex_;
  std::condition_variable wanted_;
  bool has_backlog_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace memgauge::recorder
