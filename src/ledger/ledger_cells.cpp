// The ledger's account of a notebook's cells.
#include <algorithm>

#include "ledger/ledger.hpp"
#include "model/size.hpp"

namespace memgauge {
namespace {

/// Every checkpoint of a recording repeats them.
constexpr std::size_t most_cells = 256;
/// Any cell moves the host's memory a little.
constexpr std::uint64_t least_host_change = 16 * mib;

bool has_moved_memory(const CellRun& cell) {
  return std::ranges::any_of(cell.spans, [](const auto& entry) {
    const auto& [device, span] = entry;
    const std::uint64_t change =
        saturating_sub(span.peak.allocated, std::min(span.begin, span.end));
    return change >= (device == DeviceId::host ? least_host_change : 1);
  });
}

}  // namespace

CellRun* Ledger::running_cell() {
  return state_.cells.empty() || state_.cells.back().end ? nullptr : &state_.cells.back();
}

void Ledger::on(const event::CellBegin& event) {
  on(event::CellEnd{});
  on(event::Iteration{});  // What earlier cells have left is of an earlier pass.
  open_cell(event.name);
}

void Ledger::open_cell(TextId name) {
  start_windows();
  if (state_.cells.size() >= most_cells) state_.cells.erase(state_.cells.begin());
  CellRun& cell =
      state_.cells.emplace_back(CellRun{name, state_.time, state_.steps, state_.rounds});
  fold_windows(cell.spans);
  for (auto& [device, span] : cell.spans) span.begin = span.end;
}

void Ledger::on(const event::CellEnd& event) {
  CellRun* const cell = running_cell();
  if (cell == nullptr) return;
  start_windows();
  cell->end = event;
  cell->last_step = state_.steps;
  cell->last_round = state_.rounds;
  if (event.ran_out) blame_latest_failure(*cell);
  if (!event.ran_out && !has_moved_memory(*cell)) state_.cells.pop_back();
}

void Ledger::blame_latest_failure(const CellRun& cell) {
  DeviceState* latest = nullptr;
  Time time = cell.began;
  for (std::size_t i = first_accelerator; i < state_.devices.size(); ++i) {
    const std::optional<Failure>& failure = state_.devices[i].last_oom;
    if (!failure || failure->moment.time < time || failure->moment.step != state_.steps) continue;
    time = failure->moment.time;
    latest = &state_.devices[i];
  }
  if (latest == nullptr || !latest->last_oom) return;
  latest->last_oom->ended_cell = cell.name;
  ++latest->cells_ended;
}

}  // namespace memgauge
