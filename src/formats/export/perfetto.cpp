#include "formats/export/perfetto.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "model/bytes.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::formats {
namespace {

/// Field numbers and constants of perfetto_trace.proto.
namespace proto {
constexpr unsigned trace_packet = 1;
constexpr unsigned packet_timestamp = 8;
constexpr unsigned packet_sequence = 10;
constexpr unsigned packet_event = 11;
constexpr unsigned packet_track = 60;
constexpr unsigned track_uuid = 1;
constexpr unsigned track_name = 2;
constexpr unsigned track_process = 3;
constexpr unsigned track_parent = 5;
constexpr unsigned track_counter = 8;
constexpr unsigned process_pid = 1;
constexpr unsigned process_name = 6;
constexpr unsigned counter_unit = 3;
constexpr unsigned unit_bytes = 3;
constexpr unsigned event_type = 9;
constexpr unsigned event_track = 11;
constexpr unsigned event_name = 23;
constexpr unsigned event_value = 30;
constexpr unsigned slice_begin = 1;
constexpr unsigned slice_end = 2;
constexpr unsigned instant = 3;
constexpr unsigned counter = 4;
}  // namespace proto

/// Linux's process ids are below this.
constexpr std::uint64_t pid_range = 1U << 22U;

}  // namespace

/// Builds one protobuf message.
class PerfettoWriter::Message {
 public:
  Message& number(unsigned field, std::uint64_t value) {
    bytes_.varint(field << 3U);
    bytes_.varint(value);
    return *this;
  }
  Message& text(unsigned field, std::string_view value) { return raw(field, printable(value)); }
  Message& inner(unsigned field, const Message& value) { return raw(field, value.bytes()); }
  [[nodiscard]] std::string_view bytes() const { return bytes_.bytes(); }

 private:
  Message& raw(unsigned field, std::string_view value) {
    bytes_.varint((field << 3U) | 2U);
    bytes_.text(value);
    return *this;
  }

  ByteWriter bytes_;
};

void PerfettoWriter::add_packet(Message packet) {
  out_->write(
      Message().inner(proto::trace_packet, packet.number(proto::packet_sequence, 1)).bytes());
}

std::uint64_t PerfettoWriter::add_track(const std::string& name, TrackKind kind,
                                        std::uint64_t parent) {
  Message track;
  track.number(proto::track_uuid, ++tracks_).text(proto::track_name, name);
  if (parent != 0) track.number(proto::track_parent, parent);
  if (kind == TrackKind::bytes) {
    track.inner(proto::track_counter, Message().number(proto::counter_unit, proto::unit_bytes));
  }
  add_packet(Message().inner(proto::packet_track, track));
  return tracks_;
}

void PerfettoWriter::add_event(Time time, std::uint64_t track, const Message& event) {
  add_packet(Message()
                 .number(proto::packet_timestamp, (started_ + time) * 1000)
                 .inner(proto::packet_event, Message(event).number(proto::event_track, track)));
}

void PerfettoWriter::add_slice(Time begin, Time end, std::uint64_t track, const std::string& name) {
  add_event(begin, track,
            Message().number(proto::event_type, proto::slice_begin).text(proto::event_name, name));
  add_event(end, track, Message().number(proto::event_type, proto::slice_end));
}

template <class Field>
void PerfettoWriter::add_counter(const std::string& name, std::uint64_t parent,
                                 const Series& series, Field field) {
  std::uint64_t track = 0;
  std::uint64_t shown = 0;
  for (const Point& point : series.points) {
    const std::uint64_t value = std::invoke(field, point);
    if (value == std::exchange(shown, value)) continue;
    if (track == 0) track = add_track(name, TrackKind::bytes, parent);
    add_event(
        point.time, track,
        Message().number(proto::event_type, proto::counter).number(proto::event_value, value));
  }
}

void PerfettoWriter::add_stages(const Timeline& timeline, std::uint64_t parent) {
  const std::uint64_t steps =
      timeline.steps.empty() ? 0 : add_track("steps", TrackKind::slices, parent);
  StepMark before;
  for (const StepMark& mark : timeline.steps) {
    const bool is_one = mark.step == before.step + 1;
    add_slice(before.time, mark.time, steps,
              (is_one ? "step " : "steps " + std::to_string(before.step + 1) + " to ") +
                  std::to_string(mark.step));
    before = mark;
  }
  std::map<std::uint32_t, std::uint64_t> lanes;
  for (const StageSpan& span : timeline.stages) {
    std::uint64_t& lane = lanes[span.lane];
    if (lane == 0) {
      lane = add_track("stages " + std::to_string(span.lane + 1), TrackKind::slices, parent);
    }
    const std::string name = span.name ? timeline.stage_names.at(*span.name) : "several stages";
    add_slice(span.begin, span.end, lane,
              span.calls == 1 ? name : name + " (" + std::to_string(span.calls) + " calls)");
  }
}

void PerfettoWriter::add_process(const ProcessReport& process, const Timeline& timeline) {
  started_ = timeline.started;
  std::uint64_t pid =
      std::max<std::uint64_t>(static_cast<std::uint64_t>(process.pid) % pid_range, 1);
  while (!pids_.insert(pid).second) pid = std::max(pid_range, *pids_.rbegin() + 1);
  const std::string rank = process.rank ? "rank " + std::to_string(*process.rank) + ": " : "";
  const std::uint64_t parent = ++tracks_;
  add_packet(Message().inner(
      proto::packet_track,
      Message()
          .number(proto::track_uuid, parent)
          .inner(proto::track_process, Message()
                                           .number(proto::process_pid, pid)
                                           .text(proto::process_name, rank + process.program))));
  add_stages(timeline, parent);
  for (const Series& series : timeline.series) {
    const std::string& device = series.device;
    add_counter(device == "host" ? "RSS" : device + " allocated", parent, series,
                &Point::allocated);
    add_counter(device + " reserved", parent, series, &Point::reserved);
    for (std::size_t i = 0; i < category_keys.size() && device != "pinned"; ++i) {
      add_counter(device + " " + std::string(category_keys.at(i)), parent, series,
                  [i](const Point& point) { return point.parts.at(i); });
    }
    const std::uint64_t failures =
        series.failures.empty() ? 0 : add_track(device + " failures", TrackKind::slices, parent);
    for (const FailureMark& failure : series.failures) {
      add_event(failure.time, failures,
                Message()
                    .number(proto::event_type, proto::instant)
                    .text(proto::event_name, "out of memory: " + format_size(failure.bytes)));
    }
  }
}

void PerfettoWriter::add_host(const HostReport& host, const Timeline& timeline) {
  started_ = timeline.started;
  const std::uint64_t parent = add_track("machine " + host.hostname, TrackKind::slices, 0);
  for (const Series& series : timeline.series) {
    add_counter(series.device, parent, series, &Point::allocated);
  }
}

}  // namespace memgauge::formats
