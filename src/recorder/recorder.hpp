#pragma once

#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "formats/recording/recording_file.hpp"
#include "recorder/event_stream.hpp"

namespace memgauge::recorder {

/// A recording's cap, as `--max-size` and MEMGAUGE_MAX_SIZE give it. Throws Error.
std::uint64_t parse_max_size(std::string_view text);

/// Writes one recording from a thread of its own, so that no hook waits for the disk.
class Recorder {
 public:
  /// The thread keeps the recorder alive: a hung disk must not hang whoever stops it.
  static std::shared_ptr<Recorder> start(std::shared_ptr<EventStream> events,
                                         std::filesystem::path folder, std::string_view extension);

  Recorder(std::shared_ptr<EventStream> events, std::filesystem::path folder,
           std::string_view extension);

  /// Waits, for a bounded time, until all events so far are in the file. Returns what went wrong.
  std::optional<std::string> flush();

  /// Ends the recording with some metadata about why, and flushes.
  void stop(const std::vector<std::pair<std::string, std::string>>& final_metadata);

  /// For a forked child, in which this recorder has no thread and is never used again.
  void abandon();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  void run();
  [[nodiscard]] bool is_summary_enough() const;
  /// Call with the event stream's lock.
  void record_gaps();
  std::optional<std::string> write();

  std::shared_ptr<EventStream> events_;
  std::filesystem::path folder_;
  std::uint64_t max_size_;
  /// Guarded by the event stream's lock. `sink_` is null once stopped; `last_` is what it still
  /// held.
  RecordingSink* sink_ = nullptr;
  std::vector<formats::Payload> last_;

  /// `last_` is a whole chunk that is to replace the file.
  bool is_last_alone_ = false;
  /// Only the thread uses these.
  formats::RecordingFile file_;
  std::filesystem::path marked_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t flushes_asked_ = 0;
  std::uint64_t flushes_done_ = 0;
  bool stopping_ = false;
  std::optional<std::string> failure_;
};

}  // namespace memgauge::recorder
