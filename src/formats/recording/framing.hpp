#pragma once

#include <cstdint>
#include <istream>
#include <optional>
#include <string>
#include <string_view>

// The outer layer of a recording: a file header, then checksummed frames.
// docs/recording-format.md is the specification.
namespace memgauge::formats {

constexpr std::uint32_t format_version = 2;
constexpr std::string_view recording_extension = ".mgr";

/// A chunk is one checkpoint frame and the event frames that follow it.
/// `dropped` is empty, and stands where chunks were left out on purpose.
enum class FrameKind : char { checkpoint = 'C', events = 'E', dropped = 'D' };

constexpr std::size_t frame_header_size = 16;

/// What makes a frame worth keeping: bit N for a new peak on device N, the top one for a failure.
using KeepReasons = std::uint64_t;

struct Payload {
  FrameKind kind = FrameKind::events;
  std::string bytes;
  /// Not written.
  KeepReasons keep_reasons = 0;
};

std::string file_header(std::uint32_t version = format_version);
void append_frame(std::string& out, const Payload& payload);

/// Where the last checkpoint frame that is whole and intact begins.
std::optional<std::size_t> find_last_checkpoint(std::string_view bytes);

/// Yields a recording's intact frames and steps over the rest.
class FrameReader {
 public:
  /// Throws Error unless `in` starts as a recording that this version can read.
  FrameReader(std::istream& in, const std::string& name);

  [[nodiscard]] std::uint32_t version() const { return version_; }

  /// False at the end of the file.
  bool next(Payload& payload);

  /// Stretches of bytes that were skipped so far because they fail their checksum.
  [[nodiscard]] std::uint64_t damaged() const { return damaged_; }

  /// The file ends inside a frame.
  [[nodiscard]] bool truncated() const { return truncated_; }

 private:
  bool read(std::string& out, std::size_t count);
  bool find_header(std::string& header);

  std::istream* in_;
  std::uint32_t version_ = 0;
  std::uint64_t damaged_ = 0;
  bool truncated_ = false;
};

}  // namespace memgauge::formats
