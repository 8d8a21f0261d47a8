#include "formats/recording/recording_reader.hpp"

#include <algorithm>
#include <optional>

#include "formats/recording/decoder.hpp"
#include "formats/recording/framing.hpp"
#include "formats/recording/version1.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::formats {
namespace {

/// Each stage's edge visits every open stage, so more would make reading quadratic.
constexpr std::size_t max_open_stages = 2048;

std::uint64_t event_count(const LedgerState& state) {
  std::uint64_t count = 0;
  for (const DeviceState& device : state.devices) count += device.events;
  return count;
}

double bytes_in(std::istream& in) {
  const std::streamoff end = in.seekg(0, std::ios::end).tellg();
  in.seekg(0);
  return static_cast<double>(std::max<std::streamoff>(end, 1));
}

/// Applies a recording's frames to a history, and notes what is missing between them.
class FrameReplayer {
 public:
  FrameReplayer(History& history, const Watchers& watch, std::uint32_t version)
      : history_(&history), watch_(&watch), version_(version) {}

  void read(const Payload& payload) {
    try {
      if (payload.kind == FrameKind::checkpoint) {
        start_chunk(payload.bytes);
      } else if (payload.kind == FrameKind::dropped) {
        is_after_drop_ = !is_after_gap_;
        abandon_chunk();
      } else if (payload.kind == FrameKind::events && decoder_) {
        decoder_->read_events(upgrader_ ? upgrader_->upgrade_events(payload.bytes) : payload.bytes,
                              [this](Time time, const auto& event) { apply(time, event); });
      }
    } catch (const Error&) {
      ++history_->damaged_places;
      abandon_chunk();
    }
  }

  void abandon_chunk() {
    decoder_.reset();
    is_after_gap_ = true;
  }
  [[nodiscard]] bool has_state() const { return has_state_; }

 private:
  void start_chunk(std::string_view checkpoint) {
    if (version_ == 1) checkpoint = upgrader_.emplace().upgrade_checkpoint(checkpoint);
    LedgerState state = decoder_.emplace(history_->catalog).read_checkpoint(checkpoint);
    check_open_stages(state);
    const std::uint64_t missing =
        saturating_sub(event_count(state), event_count(history_->ledger.state()));
    if (std::exchange(is_after_drop_, false)) {
      history_->dropped_events += missing;
      history_->dropped_steps.emplace_back(history_->ledger.state().steps + 1, state.steps + 1);
    } else {
      history_->lost_events += missing;
    }
    history_->ledger = Ledger(std::move(state));
    has_state_ = true;
    const bool after_gap = std::exchange(is_after_gap_, false) || missing > 0;
    if (watch_->checkpoint) watch_->checkpoint(*history_, after_gap);
  }

  template <class Kind>
  void apply(Time time, const Kind& event) {
    if constexpr (std::is_same_v<Kind, Event>) check_open_stages(history_->ledger.state());
    history_->ledger.apply(time, event);
    if (watch_->event) watch_->event(*history_, event);
  }

  static void check_open_stages(const LedgerState& state) {
    if (state.open_stages.size() > max_open_stages) throw Malformed("too many stages are open");
  }

  History* history_;
  const Watchers* watch_;
  std::uint32_t version_;
  std::optional<Version1Upgrader> upgrader_;
  std::optional<ChunkDecoder> decoder_;
  bool has_state_ = false;
  bool is_after_gap_ = false;
  bool is_after_drop_ = false;
};

}  // namespace

History read_recording(std::istream& in, const std::string& name, const Watchers& watch) {
  const double size = watch.progress ? bytes_in(in) : 1;
  FrameReader frames(in, name);
  History history;
  history.name = name;
  FrameReplayer replayer(history, watch, frames.version());
  Payload payload;
  for (std::uint64_t damaged = 0; frames.next(payload); damaged = frames.damaged()) {
    if (frames.damaged() != damaged) replayer.abandon_chunk();
    if (watch.progress && payload.kind == FrameKind::checkpoint) {
      watch.progress(std::clamp(static_cast<double>(in.tellg()) / size, 0.0, 1.0));
    }
    replayer.read(payload);
  }
  history.damaged_places += frames.damaged();
  history.truncated = frames.truncated();
  if (!replayer.has_state()) {
    throw Error(in_quotes(name) + (history.damaged_places > 0
                                       ? " is damaged and holds no readable chunk"
                                       : " is truncated before its first chunk and holds no data"));
  }
  return history;
}

}  // namespace memgauge::formats
