#include "recorder/journal.hpp"

#include <string>

#include "model/facts.hpp"

namespace memgauge::recorder {

Journal::Journal() {
  const auto unix_time = std::chrono::system_clock::now().time_since_epoch();
  set_fact(DeviceId::process, fact::clock_start,
           std::to_string(unix_time / std::chrono::microseconds(1)));
}

void Journal::set_fact(DeviceId device, std::string_view key, std::string_view value) {
  if (fact(device, key) == value) return;
  emit(event::Fact{device, catalog_.intern(key), catalog_.intern(value)});
}

std::optional<std::string_view> Journal::fact(DeviceId device, std::string_view key) const {
  return find_fact(catalog_, ledger_.device(device), key);
}

void Journal::add_last_word(Tap& tap, std::string_view key, std::string_view value) {
  tap.buffer.add(clock_.now(),
                 event::Fact{DeviceId::process, catalog_.intern(key), catalog_.intern(value)});
}

void Journal::note_full_table() {
  if (std::exchange(has_full_table_, true)) return;
  set_fact(
      DeviceId::process, std::string(fact::notice_prefix) + "sites",
      "the program keeps allocating from new places; the later ones are counted without lines");
}

Tap& Journal::add_tap(formats::ChunkLimits limits) {
  std::optional<Ledger> own;
  Ledger& ledger = taps_.empty() ? ledger_ : own.emplace(ledger_);
  const Time time = clock_.now();
  ledger.restart(time);
  ledger.apply(time, event::Fact{DeviceId::process, catalog_.intern(fact::recording_start),
                                 catalog_.intern(std::to_string(time))});
  return taps_.emplace_back(catalog_, ledger_, std::move(own), limits);
}

void Journal::remove_tap(const Tap& tap) {
  taps_.remove_if([&tap](const Tap& each) { return &each == &tap; });
}

}  // namespace memgauge::recorder
