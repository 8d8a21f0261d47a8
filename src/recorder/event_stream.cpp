#include "recorder/event_stream.hpp"

#include <string>

#include "model/metadata.hpp"

namespace memgauge::recorder {

EventStream::EventStream() {
  const auto unix_time = std::chrono::system_clock::now().time_since_epoch();
  set_metadata(DeviceId::process, metadata::clock_start,
               std::to_string(unix_time / std::chrono::microseconds(1)));
}

void EventStream::set_metadata(DeviceId device, std::string_view key, std::string_view value) {
  if (metadata(device, key) == value) return;
  emit(event::Metadata{device, catalog_.intern(key), catalog_.intern(value)});
}

std::optional<std::string_view> EventStream::metadata(DeviceId device, std::string_view key) const {
  return find_metadata(catalog_, ledger_.device(device), key);
}

void EventStream::add_final_metadata(RecordingSink& sink, std::string_view key,
                                     std::string_view value) {
  sink.buffer.add(clock_.now(),
                  event::Metadata{DeviceId::process, catalog_.intern(key), catalog_.intern(value)});
}

void EventStream::note_full_table() {
  if (std::exchange(has_full_table_, true)) return;
  set_metadata(
      DeviceId::process, std::string(metadata::notice_prefix) + "sites",
      "the program keeps allocating from new places; the later ones are counted without lines");
}

RecordingSink& EventStream::add_sink(formats::ChunkLimits limits) {
  std::optional<Ledger> own;
  Ledger& ledger = sinks_.empty() ? ledger_ : own.emplace(ledger_);
  const Time time = clock_.now();
  ledger.restart(time);
  ledger.apply(time, event::Metadata{DeviceId::process, catalog_.intern(metadata::recording_start),
                                     catalog_.intern(std::to_string(time))});
  return sinks_.emplace_back(catalog_, ledger_, std::move(own), limits);
}

void EventStream::remove_sink(const RecordingSink& sink) {
  sinks_.remove_if([&sink](const RecordingSink& each) { return &each == &sink; });
}

}  // namespace memgauge::recorder
