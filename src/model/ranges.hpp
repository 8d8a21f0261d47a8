#pragma once

#include <cstdint>
#include <map>

namespace memgauge {

/// Takes the addresses from `begin` to `end` out of ranges that are filed by their start. An
/// expandable segment is unmapped in ranges that need not match those that were mapped.
template <class Range>
void cut_range(std::map<std::uint64_t, Range>& ranges, std::uint64_t begin, std::uint64_t end) {
  auto at = ranges.upper_bound(begin);
  if (at != ranges.begin()) --at;
  while (at != ranges.end() && at->first < end) {
    const auto [address, range] = *at;
    const std::uint64_t range_end = address + range.size;
    if (range_end <= begin) {
      ++at;
      continue;
    }
    at = ranges.erase(at);
    if (address < begin) (ranges[address] = range).size = begin - address;
    if (range_end > end) (ranges[end] = range).size = range_end - end;
  }
}

}  // namespace memgauge
