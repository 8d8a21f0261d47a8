#pragma once

#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "formats/locked_file.hpp"
#include "monitor/journal.hpp"

namespace memgauge::monitor {

/// Writes one recording from a thread of its own, so that no hook waits for the disk.
class Recorder {
 public:
  /// The thread keeps the recorder alive: a hung disk must not hang whoever stops it.
  static std::shared_ptr<Recorder> start(std::shared_ptr<Journal> journal,
                                         std::filesystem::path folder, std::string_view extension);

  Recorder(std::shared_ptr<Journal> journal, std::filesystem::path folder,
           std::string_view extension);

  /// Waits, for a bounded time, until all events so far are in the file. Returns what went wrong.
  std::optional<std::string> flush();

  /// Ends the recording with some facts about why, and flushes.
  void stop(const std::vector<std::pair<std::string, std::string>>& last_facts);

  /// For a forked child, in which this recorder has no thread and is never used again.
  void abandon();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  void run();
  std::vector<formats::Payload> take();
  std::optional<std::string> write(const std::vector<formats::Payload>& payloads);

  std::shared_ptr<Journal> journal_;
  std::filesystem::path folder_;
  std::string stem_;
  std::string extension_;
  /// Guarded by the journal's lock. `tap_` is null once stopped; `last_` is what it still held.
  Tap* tap_ = nullptr;
  std::vector<formats::Payload> last_;

  /// Only the thread uses these.
  std::optional<formats::LockedFile> file_;
  bool has_header_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t flushes_asked_ = 0;
  std::uint64_t flushes_done_ = 0;
  bool stopping_ = false;
  std::optional<std::string> failure_;
};

}  // namespace memgauge::monitor
