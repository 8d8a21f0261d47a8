#include "analysis/gates.hpp"

#include <gtest/gtest.h>

#include "analysis/diff.hpp"
#include "memgauge/error.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t gated_peak = 100;

Report gated_run(Outcome outcome, const std::string& stopped_by = "", std::uint64_t steps = 5) {
  Report report;
  report.outcome = outcome;
  if (!stopped_by.empty()) report.stop = {stopped_by, "", std::nullopt};
  ProcessReport& process = report.processes.emplace_back();
  process.steps = steps;
  DeviceReport& device = process.devices.emplace_back();
  device.device = "cuda:0";
  device.peak_allocated = gated_peak;
  return report;
}

Report gated_snapshot(bool has_history) {
  Report report = gated_run(Outcome::unknown);
  report.processes[0].is_snapshot = true;
  if (!has_history) report.processes[0].devices[0].unknown["history"] = "no trace";
  return report;
}

TEST(Gates, ARunThatProvesNothingPassesNoneButCanTripThem) {
  Report damaged = gated_run(Outcome::finished);
  damaged.complete = false;
  const std::vector<Report> runs{damaged,
                                 gated_run(Outcome::device_oom),
                                 gated_run(Outcome::failed),
                                 gated_run(Outcome::killed),
                                 gated_run(Outcome::running),
                                 gated_run(Outcome::unknown),
                                 gated_run(Outcome::killed, "loop"),
                                 gated_run(Outcome::killed, "missing_call"),
                                 gated_run(Outcome::killed, "seconds", 0),
                                 gated_snapshot(false)};
  for (std::size_t i = 0; i < runs.size(); ++i) {
    SCOPED_TRACE(i);
    EXPECT_THROW(breaches_of(runs[i], gated_peak, {}), Error);
    EXPECT_THROW(breaches_of(runs[i], std::nullopt, {"leak"}), Error);
    EXPECT_EQ(breaches_of(runs[i], gated_peak - 1, {"leak"}).excesses.size(), 1U);
    const Diff diff = compare(runs[i], runs[i]);
    EXPECT_THROW(grown_past(diff, "5%"), Error);
    EXPECT_EQ(diff.notices.size(), 2U);
  }
}

TEST(Gates, AFinishedRunAStoppedTrialAndASnapshotCanPass) {
  for (const Report& run : {gated_run(Outcome::finished), gated_run(Outcome::killed, "steps"),
                            gated_run(Outcome::killed, "seconds"), gated_snapshot(true)}) {
    const Breaches breaches = breaches_of(run, gated_peak, {"note"});
    EXPECT_TRUE(breaches.excesses.empty() && breaches.findings.empty());
    const Diff diff = compare(run, run);
    EXPECT_TRUE(grown_past(diff, "0").empty());
    EXPECT_TRUE(diff.notices.empty());
  }
}

TEST(Gates, OneCheckThatTripsOutweighsThoseThatCannotTell) {
  Report run = gated_run(Outcome::device_oom);
  Finding& leak = run.findings.emplace_back();
  leak.kind = Kind::leak;
  leak.severity = Severity::error;
  leak.summary = "it grew";
  EXPECT_EQ(breaches_of(run, gated_peak, {"host_leak", "leak", "warning"}).findings,
            std::vector<std::string>{"leak: it grew"});
}

}  // namespace
}  // namespace memgauge::analysis
