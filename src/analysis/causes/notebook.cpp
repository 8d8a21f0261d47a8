// Memory that a notebook keeps from its earlier cells.
#include <algorithm>
#include <map>

#include "analysis/causes/causes.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::size_t most_named_holders = 8;
constexpr Fraction least_named_holder_share{1, 20};

/// Only a failure makes it worth asking the user whether they are needed.
Explanation held_as(event::Retention retention, Cause cause, const LiveMemory& live) {
  Explanation found{.cause = cause, .is_from_other_cells = true};
  for (const LiveGroup& group : live.groups) {
    if (live.request > 0 && group.seen.retention == retention) found.add(group);
  }
  return found;
}

/// "a, b", the largest first. It becomes the explanation's holder.
std::string name_largest_holders(const ProcessView& view, Explanation& found) {
  std::map<std::string, std::uint64_t> by_name;
  for (const LiveGroup& group : found.groups) {
    // Where several variables lead to a tensor, all of them must go.
    for (const std::string_view name : split(view.catalog()[group.seen.holder], ','))
      by_name[std::string(trimmed(name))] += group.bytes;
  }
  if (by_name.empty()) return "";
  std::vector<std::pair<std::string, std::uint64_t>> holders(by_name.begin(), by_name.end());
  std::ranges::stable_sort(holders, std::greater{}, [](const auto& each) { return each.second; });
  found.holder = holders.front().first;
  std::string names = holders.front().first;
  for (std::size_t i = 1; i < std::min(holders.size(), most_named_holders); ++i) {
    if (holders[i].second >= least_named_holder_share.of(found.bytes))
      names += ", " + holders[i].first;
  }
  return names;
}

}  // namespace

Explanation explain_last_traceback(ProcessView& view, const LiveMemory& live) {
  Explanation found = held_as(event::Retention::last_traceback, Cause::exception, live);
  if (found.bytes == 0) return found;
  name_largest_holders(view, found);
  found.summary = "the traceback of an earlier error kept " + format_size(found.bytes) + " alive";
  found.why = "Python keeps the last error for debugging, with the variables of every call in it";
  found.advice = "run `import memgauge; memgauge.clear_tracebacks()`, and then this cell again";
  return found;
}

Explanation explain_cell_outputs(ProcessView& view, const LiveMemory& live) {
  Explanation found = held_as(event::Retention::cell_output, Cause::kept_after_use, live);
  if (found.bytes == 0) return found;
  found.summary = "the outputs of earlier cells keep " + format_size(found.bytes) +
                  " alive: " + name_largest_holders(view, found);
  found.why =
      "IPython keeps the value of each cell's last line in `Out`, and the latest in `_` too";
  found.advice =
      "run `import memgauge; memgauge.clear_outputs()`. A `;` at a cell's end keeps its value out "
      "of `Out`";
  return found;
}

Explanation explain_other_cells(ProcessView& view, const LiveMemory& live) {
  Explanation found = held_as(event::Retention::other_cells, Cause::kept_after_use, live);
  if (found.bytes == 0) return found;
  const std::string names = name_largest_holders(view, found);
  found.summary = format_size(found.bytes) + " from earlier cells is still held by `" + names +
                  "`, which this cell does not read";
  found.advice = "run `del " + names + "` first, unless a later cell needs " +
                 (names.find(',') == std::string::npos ? "it" : "them");
  return found;
}

}  // namespace memgauge::analysis
