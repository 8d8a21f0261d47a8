#pragma once

#include <map>
#include <vector>

#include "model/catalog.hpp"
#include "model/timeline.hpp"

namespace memgauge::analysis {

/// Lays the calls of stages out in lanes. When there are too many, short neighbours merge.
class StageLanes {
 public:
  explicit StageLanes(std::size_t most_spans) : most_spans_(most_spans) {}

  /// A `is_detailed` call is never merged, while there is room for such calls.
  void begin(Time time, const event::StageBegin& entry, bool is_detailed);
  void end(Time time, StageId stage);
  void end_all(Time time);
  void finish(const Catalog& catalog, Timeline& timeline) &&;

 private:
  struct Call {
    Time begin = 0;
    Time end = 0;
    /// None for a mix.
    TextId name{};
    std::uint64_t count = 1;
    bool is_kept = false;
  };
  struct Lane {
    std::optional<StageId> open;
    std::vector<Call> calls;
  };

  void merge();

  std::size_t most_spans_;
  std::size_t kept_ = 0;
  std::size_t mergeable_ = 0;
  /// The longest that a merged span may be.
  Time grain_ = 1;
  std::vector<Lane> lanes_;
};

}  // namespace memgauge::analysis
