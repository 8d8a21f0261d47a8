#include "formats/recording/recording_buffer.hpp"

#include <algorithm>
#include <utility>
#include "model/fraction.hpp"

namespace memgauge::formats {
namespace {

/// A chunk holds at least this many times its checkpoint's size in events.
constexpr std::size_t events_per_checkpoint = 8;
/// Bounds the encoder's memory when no two allocations are alike.
constexpr std::size_t max_keys = 30'000;
/// Of the file's cap, so that the part which a full file keeps holds many chunks.
constexpr Fraction usual_chunk_share{1, 128};
constexpr Fraction largest_chunk_share{1, 32};

/// Of a chunk. It ends with a step if one ends in this last part, so that a chunk that is kept
/// alone holds whole steps.
constexpr Fraction closing_share{1, 4};

}  // namespace

ChunkLimits ChunkLimits::for_file_of(std::uint64_t max_size) {
  return {.chunk_bytes = std::min(mib, usual_chunk_share.of(max_size)),
          .largest_chunk = largest_chunk_share.of(max_size)};
}

RecordingBuffer::RecordingBuffer(const Catalog& catalog, const Ledger& ledger, ChunkLimits limits)
    : catalog_(&catalog), ledger_(&ledger), limits_(limits) {
  start_chunk();
}

void RecordingBuffer::start_chunk() {
  has_chunk_ = false;  // In case the encoder throws.
  encoder_.start_chunk(ledger_->state());
  has_chunk_ = true;
  const std::size_t checkpoint_bytes = frame_.bytes().size();
  end_frame(FrameKind::checkpoint);
  const std::size_t due = std::min(events_per_checkpoint * checkpoint_bytes, limits_.largest_chunk);
  chunk_room_ = std::max({limits_.chunk_bytes, due, checkpoint_bytes});
  closing_room_ = closing_share.of(chunk_room_);
}

KeepReasons RecordingBuffer::new_keep_reasons() {
  constexpr std::size_t failure_bit = 63;
  const std::vector<DeviceState>& devices = ledger_->state().devices;
  KeepReasons found = 0;
  std::uint64_t failures = 0;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const std::uint64_t number = devices[i].used ? devices[i].peak_number : 0;
    if (std::exchange(grown_to(peak_numbers_, static_cast<DeviceId>(i)), number) != number) {
      found |= KeepReasons{1} << std::min(i, failure_bit - 1);
    }
    failures += devices[i].ooms;
  }
  return std::exchange(failures_, failures) == failures ? found
                                                        : found | KeepReasons{1} << failure_bit;
}

void RecordingBuffer::end_frame(FrameKind kind) {
  if (frame_.bytes().empty()) return;
  waiting_bytes_ += frame_.bytes().size();
  chunk_room_ = saturating_sub(chunk_room_, frame_.bytes().size());
  waiting_.push_back({kind, std::string(frame_.bytes()), new_keep_reasons()});
  frame_.clear();
}

bool RecordingBuffer::needs_new_chunk() const {
  return !has_chunk_ || chunk_room_ == 0 || encoder_.key_count() > max_keys;
}

void RecordingBuffer::end_frame_if_due() {
  const std::size_t size = frame_.bytes().size();
  if (ledger_->state().at_step_edge && chunk_room_ < size + closing_room_) {
    chunk_room_ = 0;
  } else if (size < limits_.frame_bytes) {
    return;
  }
  end_frame(FrameKind::events);
  if (waiting_bytes_ > limits_.waiting_bytes) {
    has_chunk_ = false;
  } else if (needs_new_chunk()) {
    start_chunk();
  }
}

std::vector<Payload> RecordingBuffer::take() {
  end_frame(FrameKind::events);
  if (needs_new_chunk()) start_chunk();
  waiting_bytes_ = 0;
  return std::exchange(waiting_, {});
}

void RecordingBuffer::forget_chunk() {
  has_chunk_ = false;
  frame_.clear();
  waiting_.clear();
  waiting_bytes_ = 0;
}

}  // namespace memgauge::formats
