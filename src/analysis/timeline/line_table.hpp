#pragma once

#include <map>
#include <vector>

#include "model/timeline.hpp"

namespace memgauge::analysis {

/// Numbers the source lines that a timeline names.
class LineTable {
 public:
  LineIndex index_of(const std::optional<SourceLine>& line) {
    if (!line) return 0;
    const auto [at, is_new] = indexes_.try_emplace(*line, static_cast<LineIndex>(lines_.size()));
    if (is_new) lines_.push_back(*line);
    return at->second;
  }

  std::vector<SourceLine> take() && { return std::move(lines_); }

 private:
  std::vector<SourceLine> lines_{SourceLine{}};
  std::map<SourceLine, LineIndex> indexes_;
};

}  // namespace memgauge::analysis
