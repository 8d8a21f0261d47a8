#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "formats/recording/encoder.hpp"
#include "formats/recording/framing.hpp"
#include "ledger/ledger.hpp"
#include "model/size.hpp"

namespace memgauge::formats {

struct ChunkLimits {
  /// Small frames keep what a truncated file loses small.
  std::size_t frame_bytes = 8 * kib;
  std::size_t chunk_bytes = mib;
  /// Past this many waiting bytes, events are dropped until `take` is called.
  std::size_t waiting_bytes = 6 * mib;
  /// A chunk whose checkpoint is large may hold this many bytes of events.
  std::size_t largest_chunk = SIZE_MAX;

  /// So that a file of this size holds a good number of chunks.
  static ChunkLimits for_file_of(std::uint64_t max_size);
};

/// Cuts an event stream into frames and chunks, which wait here for the disk. Does no I/O.
class RecordingBuffer {
 public:
  /// `ledger` must have applied each event before `add` gets it. Both must outlive this.
  RecordingBuffer(const Catalog& catalog, const Ledger& ledger, ChunkLimits limits = {});
  RecordingBuffer(const RecordingBuffer&) = delete;  // `encoder_` points at `frame_`.
  RecordingBuffer& operator=(const RecordingBuffer&) = delete;
  ~RecordingBuffer() = default;

  template <class Kind>
  void add(Time time, const Kind& event) {
    if (!has_chunk_) return;
    encoder_.add(time, event);
    if (frame_.bytes().size() >= limits_.frame_bytes || ledger_->state().at_step_edge)
        [[unlikely]] {
      end_frame_if_due();
    }
  }

  /// All that is waiting. After dropped events it ends with a checkpoint, which is exact.
  std::vector<Payload> take();

  /// What `take` last returned did not reach the disk, so nothing may refer to it.
  void forget_chunk();

 private:
  void end_frame(FrameKind kind);
  void end_frame_if_due();
  KeepReasons new_keep_reasons();
  [[nodiscard]] bool needs_new_chunk() const;
  void start_chunk();

  const Catalog* catalog_;
  const Ledger* ledger_;
  ChunkLimits limits_;
  ByteWriter frame_;
  ChunkEncoder encoder_{*catalog_, frame_};
  /// False while events are being dropped.
  bool has_chunk_ = false;
  std::vector<Payload> waiting_;
  std::size_t waiting_bytes_ = 0;
  std::size_t chunk_room_ = 0;
  /// With less room than this, the chunk ends with the next step.
  std::size_t closing_room_ = 0;
  /// As they were when the last frame ended.
  std::vector<std::uint64_t> peak_numbers_;
  std::uint64_t failures_ = 0;
};

}  // namespace memgauge::formats
