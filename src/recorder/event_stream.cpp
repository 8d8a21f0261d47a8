#include "recorder/event_stream.hpp"

#include <string>

#include <utility>
#include "model/metadata.hpp"
#include "system/warning.hpp"

namespace memgauge::recorder {

EventStream::EventStream() {
  const auto unix_time = std::chrono::system_clock::now().time_since_epoch();
  set_metadata(DeviceId::process, metadata::clock_start,
               std::to_string(unix_time / std::chrono::microseconds(1)));
}

void EventStream::lock() {
  ++waiting_threads_;
  mutex_.lock();
  --waiting_threads_;
  // Read first, so that what hooks record while we catch up keeps its own time.
  const auto passed = (std::chrono::steady_clock::now() - start_) / std::chrono::microseconds(1);
  catch_up();
  advance_to(static_cast<Time>(passed));
}

void EventStream::unlock() {
  const std::string warning = std::exchange(warning_, {});
  mutex_.unlock();
  if (!warning.empty()) system::warn_once("fallback", warning);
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
  sink.buffer.add(now_,
                  event::Metadata{DeviceId::process, catalog_.intern(key), catalog_.intern(value)});
}

RecordingSink& EventStream::add_sink(formats::ChunkLimits limits) {
  std::optional<Ledger> own;
  Ledger& ledger = sinks_.empty() ? ledger_ : own.emplace(ledger_);
  ledger.restart(now_);
  ledger.apply(now_, event::Metadata{DeviceId::process, catalog_.intern(metadata::recording_start),
                                     catalog_.intern(std::to_string(now_))});
  return sinks_.emplace_back(catalog_, ledger_, std::move(own), limits);
}

std::shared_ptr<OwnAllocations> EventStream::watch_allocations() {
  auto watch = std::make_shared<OwnAllocations>(catalog_, ledger_);
  watches_.push_back(watch);
  return watch;
}

void EventStream::remove_sink(const RecordingSink& sink) {
  sinks_.remove_if([&sink](const RecordingSink& each) { return &each == &sink; });
}

}  // namespace memgauge::recorder
