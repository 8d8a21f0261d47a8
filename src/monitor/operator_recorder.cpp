#include "monitor/operator_recorder.hpp"

#include <mutex>

namespace memgauge::monitor {
namespace {

/// A job whose lengths vary never runs out of new shapes, and the catalog forgets none.
constexpr std::size_t most_texts = 200'000;

}  // namespace

RunningOperatorName::RunningOperatorName(recorder::ProcessStream& events, std::string_view name)
    : events_(&events) {
  const std::scoped_lock lock(events);
  if (events.is_recording()) events.devices().set_running_operator(events.catalog().intern(name));
}

RunningOperatorName::~RunningOperatorName() {
  const std::scoped_lock lock(*events_);
  events_->devices().set_running_operator(TextId::none);
}

void record_operator(recorder::ProcessStream& events, std::string_view name,
                     std::span<const std::uint64_t> inputs,
                     std::span<const OperatorResult> results) {
  const std::scoped_lock lock(events);
  if (!events.is_recording()) return;
  Catalog& catalog = events.catalog();
  for (const std::uint64_t address : inputs) events.devices().note_read(address);
  for (const auto& [address, type] : results) {
    const auto id = catalog.text_count() < most_texts ? catalog.intern(type) : catalog.find(type);
    if (id) events.devices().describe(address, catalog.intern(name), *id);
  }
}

}  // namespace memgauge::monitor
