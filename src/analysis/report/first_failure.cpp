#include "analysis/report/first_failure.hpp"

#include <algorithm>
#include <set>

#include "model/metadata.hpp"
#include "model/text.hpp"

#include "model/signals.hpp"

namespace memgauge::analysis {
namespace {

/// The most telling first.
enum class Ending : std::uint8_t {
  own_fault,
  /// NCCL aborts a rank that has waited too long for another.
  aborted,
  silent,
  lost_its_peer,
  stopped
};

std::string name_of_signal(int signal) {
  static const std::map<int, std::string_view> names{{signals::kill, "SIGKILL"},
                                                     {signals::segmentation_fault, "SIGSEGV"},
                                                     {signals::abort, "SIGABRT"},
                                                     {signals::bus_error, "SIGBUS"},
                                                     {signals::illegal_instruction, "SIGILL"},
                                                     {signals::arithmetic_error, "SIGFPE"}};
  const auto known = names.find(signal);
  return known == names.end() ? "signal " + std::to_string(signal) : std::string(known->second);
}

Ending classify(const ProcessReport& process, bool lost_its_peer, int signal) {
  if (process.outcome == Outcome::device_oom) return Ending::own_fault;
  if (process.outcome == Outcome::failed) {
    // What a handler exits with, by the shell's custom.
    if (process.exit_code == signals::shell_base + signals::terminate) return Ending::stopped;
    return lost_its_peer ? Ending::lost_its_peer : Ending::own_fault;
  }
  if (process.outcome != Outcome::unknown) return Ending::stopped;
  if (signal == signals::terminate || signal == signals::interrupt || signal == signals::hangup)
    return Ending::stopped;
  return signal == 0                ? Ending::silent
         : signal == signals::abort ? Ending::aborted
                                    : Ending::own_fault;
}

std::string cause_of(const ProcessReport& process, int signal) {
  if (process.outcome == Outcome::device_oom) return "out of memory";
  if (process.exception) return *process.exception;
  if (process.exit_code) return "exit code " + std::to_string(*process.exit_code);
  return signal == 0 ? "its recording stops without an ending" : name_of_signal(signal);
}

}  // namespace

void FirstFailureFinder::add(ProcessView& view, const ProcessReport& process) {
  if (process.outcome == Outcome::finished || process.outcome == Outcome::running) return;
  const std::string killed = view.metadata().text(metadata::killed_ranks).value_or("");
  for (const std::string_view line : split(killed, '\n')) {
    const auto words = split(line, ' ');
    const auto rank = words.size() == 2 ? parse_number<std::int64_t>(words[0]) : std::nullopt;
    if (rank) signals_[*rank] = parse_number<int>(words[1]).value_or(0);
  }
  RankEnding told{process.started + process.seconds,
                  view.metadata().has(metadata::exception_is_peers), view.exception_line()};
  if (const auto raised = view.metadata().number<Time>(metadata::exception_time)) {
    told.time = static_cast<double>(*raised) / 1e6;
  }
  for (const DeviceReport& device : process.devices) {
    if (process.outcome != Outcome::device_oom || !device.last_oom) continue;
    told.time = std::min(told.time, process.started + device.last_oom->place.seconds);
    if (!told.where) told.where = device.last_oom->place.where;
  }
  endings_[process.recording] = std::move(told);
}

std::optional<FirstFailure> FirstFailureFinder::first_in(
    const Report& report, std::span<const ExitStatus> commands) const {
  std::map<std::int64_t, int> killed_by = signals_;
  for (const ExitStatus& command : commands) {
    if (command.rank && command.signal) killed_by[*command.rank] = *command.signal;
  }
  std::set<std::int64_t> ranks;
  std::map<Ending, std::size_t> counts;
  std::optional<FirstFailure> first;
  std::pair<Ending, double> earliest{Ending::stopped, 0};
  // A job that a restart saved failed in its first attempt; any other, in its last.
  const bool was_saved = report.outcome == Outcome::finished || report.outcome == Outcome::running;
  for (const ProcessReport& process : report.processes) {
    if (process.role != Role::main || !process.rank) continue;
    ranks.insert(*process.rank);
    const auto found = endings_.find(process.recording);
    if (found == endings_.end() || process.attempt != (was_saved ? 1 : process.attempts)) continue;
    const RankEnding& told = found->second;
    const int signal = killed_by[*process.rank];
    const std::pair ending{classify(process, told.lost_its_peer, signal), told.time};
    ++counts[ending.first];
    if (ending >= earliest) continue;
    earliest = ending;
    first = {process.hostname,          process.pid, *process.rank, process.attempt, process.steps,
             cause_of(process, signal), told.where};
  }
  const bool is_only_silent = earliest.first == Ending::silent && counts[Ending::silent] == 1 &&
                              counts[Ending::lost_its_peer] > 0;
  const bool is_known = earliest.first <= Ending::aborted || is_only_silent;
  return ranks.size() > 1 && is_known && !report.stop ? first : std::nullopt;
}

}  // namespace memgauge::analysis
