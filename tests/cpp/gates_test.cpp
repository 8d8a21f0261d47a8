#include "analysis/compare/gates.hpp"

#include <gtest/gtest.h>

#include "analysis/compare/diff.hpp"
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
  Report detached = gated_run(Outcome::finished);
  detached.processes[0].outcome = Outcome::running;
  const std::vector<Report> runs{damaged,
                                 detached,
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

TEST(Gates, ACheckThatCouldNotHaveTrippedDoesNotPass) {
  Report run = gated_run(Outcome::finished);
  run.processes[0].unknown = {{"host_leak", "gVisor"}, {"cpu_tensors", "no hook"}};
  EXPECT_THROW(breaches_of(run, std::nullopt, {"host_leak"}), Error);
  EXPECT_NO_THROW(breaches_of(run, gated_peak, {"leak"}));
  run.processes[0].devices.clear();
  EXPECT_THROW(breaches_of(run, gated_peak, {}), Error);
  run.processes[0].unknown.clear();
  EXPECT_EQ(breaches_of(run, gated_peak, {}).passed_over.size(), 1);
}

TEST(Gates, APassNamesTheWarningsThatItDidNotCover) {
  Report run = gated_run(Outcome::finished);
  for (const auto& [kind, severity] :
       {std::pair(Kind::host_leak, Severity::warning), std::pair(Kind::growing, Severity::note)}) {
    Finding& finding = run.findings.emplace_back();
    finding.kind = kind;
    finding.severity = severity;
  }
  EXPECT_EQ(breaches_of(run, std::nullopt, {"leak"}).passed_over.back(),
            "the run has only 5 steps, and a leak may need 20 to show; record more");
  run.processes.front().steps = 20;
  EXPECT_EQ(breaches_of(run, std::nullopt, {"leak"}).passed_over,
            std::vector<std::string>{"--fail-on does not cover the host_leak in this run; to fail "
                                     "on it, add --fail-on host_leak"});
  EXPECT_TRUE(breaches_of(run, gated_peak, {}).passed_over.empty());
}

TEST(Gates, ASmallBudgetNeedsAUnit) {
  for (const char* text : {"24", " 24.5 ", "81920", "8e1"}) EXPECT_THROW(parse_budget(text), Error);
  EXPECT_EQ(parse_budget("24 B"), 24);
  EXPECT_EQ(parse_budget("24k"), 24 * 1024);
  EXPECT_EQ(parse_budget("25769803776"), 25'769'803'776);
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
