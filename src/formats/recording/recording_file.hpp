#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/recording/framing.hpp"
#include "system/locked_file.hpp"

namespace memgauge::formats {

/// A recording on disk that stays under a size, however long it goes on. When it is three quarters
/// full it is replaced by a copy of its most telling chunks, which take the other quarter.
class RecordingFile {
 public:
  RecordingFile(std::filesystem::path folder, std::string stem, std::string extension,
                std::uint64_t max_size);

  /// Throws Error, after which the next payload must be a checkpoint.
  void append(std::span<const Payload> payloads);
  /// Replaces all that was written by one chunk. Throws Error.
  void replace(std::span<const Payload> chunk);
  /// Safe in a forked child.
  void close();

  /// Where it is, or is meant to be.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  struct Chunk {
    /// Its place among all that were ever written.
    std::uint64_t number = 0;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    KeepReasons keep_reasons = 0;
  };

  void write(std::span<const Payload> payloads);
  [[nodiscard]] std::vector<bool> choose_chunks() const;
  void rewrite(const std::vector<bool>& kept, std::string_view ending);

  std::filesystem::path folder_;
  std::string stem_;
  std::string extension_;
  std::uint64_t max_size_;
  std::uint64_t full_at_;
  std::unique_ptr<system::LockedFile> file_;
  std::unique_ptr<system::LockedFile> draft_;
  std::vector<Chunk> chunks_;
};

}  // namespace memgauge::formats
