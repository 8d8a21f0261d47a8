#include "analysis/outcome.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "analysis/failure.hpp"
#include "analysis/metadata_reader.hpp"
#include "model/metadata.hpp"

#include "model/signals.hpp"

namespace memgauge::analysis {
namespace {

bool oom_since_last_step(const LedgerState& state) {
  for (std::size_t i = first_accelerator; i < state.devices.size(); ++i) {
    const std::optional<Failure>& oom = state.devices[i].last_oom;
    if (oom && oom->moment.step == state.steps && oom->ended_cell == TextId::none) return true;
  }
  return false;
}

Outcome outcome_of_signal(int signal) {
  constexpr std::array crashes{signals::segmentation_fault, signals::abort, signals::bus_error,
                               signals::arithmetic_error, signals::illegal_instruction};
  return std::ranges::find(crashes, signal) != crashes.end() ? Outcome::failed : Outcome::killed;
}

bool any_main(const Report& report, Outcome outcome) {
  return std::ranges::any_of(report.processes, [outcome](const ProcessReport& process) {
    return process.role == Role::main && process.attempt == process.attempts &&
           process.outcome == outcome;
  });
}

Outcome worst_of_processes(const Report& report) {
  for (const Outcome outcome : {Outcome::running, Outcome::device_oom, Outcome::failed,
                                Outcome::killed, Outcome::unknown, Outcome::finished}) {
    if (any_main(report, outcome)) return outcome;
  }
  return Outcome::unknown;
}

Outcome outcome_of_failure(const Report& report, const ExitStatus& command) {
  if (any_main(report, Outcome::device_oom)) return Outcome::device_oom;
  if (command.signal) return outcome_of_signal(*command.signal);
  if (any_main(report, Outcome::killed)) return Outcome::killed;
  const int signal = command.code.value_or(0) - signals::shell_base;
  if (signal > 0 && any_main(report, Outcome::unknown)) return outcome_of_signal(signal);
  return Outcome::failed;
}

/// A shell script exits with 0 if its last line does, whatever happened to the training. So the
/// process that started training last decides: an earlier failure may have been retried.
Outcome outcome_of_success(const Report& report) {
  const ProcessReport* last = nullptr;
  for (const ProcessReport& process : report.processes) {
    const bool counts =
        process.role == Role::main &&
        (process.steps > 0 || !process.devices.empty() || report.processes.size() == 1);
    if (counts && (last == nullptr || process.started > last->started)) last = &process;
  }
  // A file that was cut afterwards has no ending either, which says nothing about the job.
  if (last == nullptr || last->unknown.contains("outcome")) return Outcome::finished;
  return last->outcome == Outcome::running ? Outcome::finished : last->outcome;
}

bool lacks_history(const Report& report) {
  return std::ranges::none_of(report.processes, [](const ProcessReport& process) {
    return std::ranges::any_of(process.devices, [](const DeviceReport& device) {
      return !device.unknown.contains("history");
    });
  });
}

std::string_view why_stop_is_partial(const Report& report, const Stop& stop) {
  if (stop.reason != "steps" && stop.reason != "seconds") return "could not go on";
  const auto has_stepped = [](const ProcessReport& process) { return process.steps > 0; };
  return std::ranges::any_of(report.processes, has_stepped) ? "" : "was stopped before any step";
}

}  // namespace

Outcome outcome_of(const History& history) {
  const MetadataReader metadata(history, DeviceId::process);
  const auto code = metadata.number<int>(metadata::exit_code);
  // A pool hands a task's exception to its driver, and keeps the worker.
  if (metadata.text(metadata::pool_role) == "worker" && !history.still_written &&
      oom_since_last_step(history.ledger.state())) {
    return Outcome::device_oom;
  }
  if (code == 0 || metadata.text(metadata::ended) == "shutdown") return Outcome::finished;
  if (ProcessView view(history); ended_on_full_gpu(view)) return Outcome::device_oom;
  if (const auto exception = metadata.text(metadata::exception)) {
    return exception == "KeyboardInterrupt" ? Outcome::killed : Outcome::failed;
  }
  if (code) {
    // multiprocessing and many launchers catch the exception, print it and exit.
    return oom_since_last_step(history.ledger.state()) ? Outcome::device_oom : Outcome::failed;
  }
  if (history.still_written) return Outcome::running;
  return metadata.has(metadata::ended) ? Outcome::finished : Outcome::unknown;
}

bool has_ending(const History& history) {
  const MetadataReader metadata(history, DeviceId::process);
  return !history.still_written &&
         (metadata.has(metadata::exit_code) || metadata.has(metadata::ended));
}

void decide_outcome(Report& report, std::span<const ExitStatus> all_commands) {
  // Where each rank has its own supervisor, a restart leaves commands that failed and were redone.
  std::set<std::int64_t> redone;
  for (const ProcessReport& process : report.processes) {
    const bool is_well =
        process.outcome == Outcome::finished || process.outcome == Outcome::running;
    if (process.attempt > 1 && is_well) redone.insert(process.rank.value_or(0));
  }
  std::vector<ExitStatus> commands(all_commands.begin(), all_commands.end());
  const auto has_failed = [](const ExitStatus& command) {
    return command.signal || command.code.value_or(0) != 0;
  };
  std::erase_if(commands, [&](const ExitStatus& command) {
    return has_failed(command) && command.rank && redone.contains(*command.rank);
  });
  const auto failed = std::ranges::find_if(commands, has_failed);
  if (std::ranges::any_of(commands, &ExitStatus::stopped) || report.stop) {
    if (!report.stop) report.stop = {"seconds", "", std::nullopt};
    report.outcome = any_main(report, Outcome::failed) ? Outcome::failed : Outcome::killed;
    if (any_main(report, Outcome::device_oom)) report.outcome = Outcome::device_oom;
  } else if (failed != commands.end()) {
    report.outcome = outcome_of_failure(report, *failed);
    report.exit_code = failed->code;
    report.signal = failed->signal;
  } else if (std::ranges::any_of(commands, &ExitStatus::running)) {
    report.outcome = Outcome::running;
  } else if (!commands.empty() &&
             std::ranges::all_of(commands, [](const ExitStatus& c) { return c.code == 0; })) {
    report.outcome = outcome_of_success(report);
    report.exit_code = 0;
  } else {
    report.outcome = worst_of_processes(report);
  }
}

bool is_snapshot(const Report& report) {
  return std::ranges::any_of(report.processes, &ProcessReport::is_snapshot);
}

std::string_view why_partial(const Report& report) {
  if (std::ranges::any_of(report.notices, is_gap)) return "was not measured in full";
  if (!report.complete) return "has a recording that is missing, truncated or damaged";
  const auto goes_on = [](const ProcessReport& process) {
    return process.outcome == Outcome::running && process.role == Role::main &&
           (process.steps > 0 || !process.devices.empty());
  };
  switch (report.outcome) {
    case Outcome::finished:
      return std::ranges::any_of(report.processes, goes_on) ? "left a process running" : "";
    case Outcome::device_oom:
      return "ran out of memory";
    case Outcome::killed:
      return report.stop ? why_stop_is_partial(report, *report.stop) : "was killed";
    case Outcome::failed:
      return "failed";
    case Outcome::running:
      return "is still running";
    case Outcome::unknown:
      break;
  }
  if (!is_snapshot(report)) return "has a recording that stops without an ending";
  return lacks_history(report) ? "is a snapshot with no history" : "";
}

}  // namespace memgauge::analysis
