#pragma once

#include <vector>

#include "analysis/process_view.hpp"
#include "analysis/timeline/detail_windows.hpp"
#include "analysis/timeline/line_table.hpp"
#include "analysis/timeline/live_categories.hpp"
#include "analysis/timeline/peak_downsampler.hpp"
#include "analysis/timeline/stage_lanes.hpp"
#include "ledger/watchers.hpp"

namespace memgauge::analysis {

/// Follows one recording and reduces it to a Timeline, in memory that does not grow with it.
class TimelineBuilder {
 public:
  /// `process` is the report of the same recording, which says where to look closely. For a
  /// machine's recording it is empty. Both it and this must outlive the `watchers`.
  TimelineBuilder(const ProcessReport& process, UsePredictor uses, std::size_t most_points,
                  LeakedSites leaks = {});

  Watchers watchers();
  Timeline finish(const History& history) &&;

 private:
  struct Track {
    /// Null for the host's gauges.
    const DeviceReport* report = nullptr;
    std::vector<DetailWindows::Stretch> stretches;
    std::vector<PeakDownsampler> downsamplers;
    std::size_t current = 0;
    Time time = 0;
    bool has_peaked = false;
    Series series;
  };

  void see(const History& history, const Event& event);
  void resume(const History& history, bool after_gap);
  void bridge_gap(const History& history, DeviceId device, Time from);
  void see_allocation(const History& history, const event::Allocate& event);
  void see_failure(const History& history, const event::OutOfMemory& event);
  void see_step(std::uint64_t step);
  /// Until `finish`, a point's `line` is a SiteId.
  Point point_now(const History& history, DeviceId device, SiteId site = SiteId::none) const;
  void add(const History& history, DeviceId device, Point point);
  Track& track_of(const History& history, DeviceId device);
  Parts leaked_at_peak(const ProcessView& view, DeviceId device);
  std::optional<SegmentMap> map_now(const History& history, DeviceId device);

  const ProcessReport* process_;
  std::size_t most_points_;
  DetailWindows details_;
  LiveCategories parts_;
  StageLanes lanes_;
  LineTable lines_;
  /// By DeviceId.
  std::vector<std::optional<Track>> tracks_;
  std::uint64_t step_stride_;
  Time start_ = 0;
  Time now_ = 0;
  Timeline timeline_;
};

}  // namespace memgauge::analysis
