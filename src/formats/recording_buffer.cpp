#include "formats/recording_buffer.hpp"

#include <algorithm>
#include <utility>

namespace memgauge::formats {
namespace {

/// A chunk holds at least this many times its checkpoint's size in events.
constexpr std::size_t events_per_checkpoint = 8;
/// Bounds the encoder's memory when no two allocations are alike.
constexpr std::size_t max_shapes = 60'000;

}  // namespace

RecordingBuffer::RecordingBuffer(const Catalog& catalog, const Ledger& ledger, ChunkLimits limits)
    : catalog_(&catalog), ledger_(&ledger), limits_(limits) {
  start_chunk();
}

void RecordingBuffer::start_chunk() {
  encoder_.emplace(*catalog_, ledger_->state(), frame_);
  const std::size_t checkpoint_bytes = frame_.size();
  end_frame(FrameKind::checkpoint);
  chunk_room_ = std::max(limits_.chunk_bytes, events_per_checkpoint * checkpoint_bytes);
}

void RecordingBuffer::end_frame(FrameKind kind) {
  if (frame_.empty()) return;
  waiting_bytes_ += frame_.size();
  chunk_room_ = saturating_sub(chunk_room_, frame_.size());
  waiting_.push_back({kind, frame_});
  frame_.clear();
}

void RecordingBuffer::end_full_frame() {
  end_frame(FrameKind::events);
  if (waiting_bytes_ > limits_.waiting_bytes) {
    encoder_.reset();
  } else if (chunk_room_ == 0 || (encoder_ && encoder_->shape_count() > max_shapes)) {
    start_chunk();
  }
}

std::vector<Payload> RecordingBuffer::take() {
  end_frame(FrameKind::events);
  if (!encoder_ || chunk_room_ == 0) start_chunk();
  waiting_bytes_ = 0;
  return std::exchange(waiting_, {});
}

void RecordingBuffer::forget_chunk() {
  encoder_.reset();
  frame_.clear();
  waiting_.clear();
  waiting_bytes_ = 0;
}

}  // namespace memgauge::formats
