#include <gtest/gtest.h>

#include <random>

#include "analysis/line_matching.hpp"
#include "analysis/timeline/peak_downsampler.hpp"
#include "api/load.hpp"
#include "api/timelines.hpp"
#include "busy_job.hpp"
#include "formats/recording/run_folder.hpp"
#include "memgauge/memgauge.hpp"
#include "model/text.hpp"
#include "support.hpp"

namespace memgauge::analysis {
namespace {

TEST(PeakDownsampler, KeepsTheHighestOfEveryStretchAndInventsNoLevel) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<Point> all;
    PeakDownsampler downsampler(64);
    for (Time time = 0; all.size() < 5000;
         time += 1 + (random() % (random() % 99 == 0 ? 9999 : 9))) {
      const std::uint64_t level = random() % (1ULL << 40U);
      downsampler.add(all.emplace_back(Point{time, 0, level, level}));
    }
    std::vector<Point> kept;
    downsampler.append_to(kept);
    ASSERT_LE(kept.size(), 64);
    ASSERT_TRUE(std::ranges::is_sorted(kept, {}, &Point::time));
    for (const Point& point : kept) {
      ASSERT_EQ(std::ranges::lower_bound(all, point.time, {}, &Point::time)->allocated,
                point.allocated);
    }
    const Time near = all.back().time / 4;
    for (const Point& point : all) {
      ASSERT_TRUE(std::ranges::any_of(kept, [&](const Point& each) {
        return each.allocated >= point.allocated && each.time + near >= point.time &&
               each.time <= point.time + near;
      }));
    }
  }
}

struct Recorded {
  explicit Recorded(std::uint64_t steps) : job(monitor, {.spike_step = steps / 3}) {
    monitor.recordings().start(folder.path());
    for (std::uint64_t step = 0; step < steps; ++step) {
      job.run_step();
      if (step % 200 == 0) monitor.recordings().flush();
    }
    monitor.recordings().stop_all({{"exit_code", "0"}});
  }

  testing::TemporaryFolder folder;
  monitor::Monitor monitor;
  testing::BusyJob job;
};

TEST(Timeline, ASpikeOfOneEventSurvivesAnyReduction) {
  const Recorded run(200);
  const Report report = load(run.folder.path());
  for (const std::size_t most : {200U, 3000U, 32'000U}) {
    const Timeline timeline = api::read_timeline(report.processes.at(0), most, {});
    const auto& points = std::ranges::find(timeline.series, "cuda:0", &Series::device)->points;
    EXPECT_LE(points.size(), most);
    const Point highest = std::ranges::max(points, {}, &Point::allocated);
    EXPECT_EQ(highest.allocated, run.job.peak());
    EXPECT_EQ(highest.step, 66);
  }
}

TEST(Follower, TheEndOfALongFileGivesTheWholeReport) {
  const Recorded run(1000);
  ASSERT_GT(file_size(formats::list_run(run.folder.path()).recordings.at(0)), 2 * mib);
  Report latest = api::Follower(run.folder.path(), true).look();
  EXPECT_EQ(to_json(latest), to_json(load(run.folder.path())));
}

LineBytes line(const char* file, std::uint32_t number, std::uint64_t bytes, std::uint64_t calls) {
  return {SourceLine{file, number, "step"}, bytes, 0, {}, calls};
}

TEST(LineMatching, LinesThatMovedOntoEachOthersNumbersAreFollowed) {
  const std::vector before{line("/a/train.py", 10, 100, 1), line("/a/train.py", 11, 200, 2)};
  const std::vector after{line("/b/train.py", 10, 70, 3), line("/b/train.py", 11, 100, 1),
                          line("/b/train.py", 12, 250, 2)};
  std::map<std::uint32_t, std::int64_t> growth;
  for (const LineChange& change : match_lines(before, after)) {
    growth[change.is.value_or(SourceLine{}).line] = change.bytes.growth();
  }
  EXPECT_EQ(growth, (std::map<std::uint32_t, std::int64_t>{{10, 70}, {11, 0}, {12, 50}}));
}

TEST(Text, PrintableLeavesNothingThatDrivesATerminal) {
  EXPECT_EQ(printable("caf\xc3\xa9 <b>"), "caf\xc3\xa9 <b>");
  for (const char* text : {"\x1b[2J", "\r", "\xc2\x9b", "\x9b", "\x7f"}) {
    const std::string shown = printable(text);
    EXPECT_TRUE(std::ranges::all_of(shown, [](char c) { return c >= ' ' && c <= '~'; })) << shown;
  }
}

}  // namespace
}  // namespace memgauge::analysis
