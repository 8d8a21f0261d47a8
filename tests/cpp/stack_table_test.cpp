#include "tracking/stack_table.hpp"

#include <gtest/gtest.h>

#include <array>
#include <map>

namespace memgauge::tracking {
namespace {

/// An interpreter whose stacks have one frame each, numbered from 1.
struct ScriptedStacks {
  static inline std::atomic<std::uint64_t> epoch{0};
  static inline std::array<std::uint32_t, 101> generations{};
  static inline std::uint32_t running = 0;
  static inline int descriptions = 0;

  static constexpr StackWalker walker{
      []() noexcept { return std::uint64_t{running}; },
      [] {
        ++descriptions;
        return std::vector<FrameText>{{"train.py", "f", running + (1000 * generations[running])}};
      },
      &epoch, []() noexcept { return std::uint64_t{0}; },
      []() noexcept { return std::uint64_t{generations[running]}; }};
};

TEST(StackTable, DeadCodeCostsOnlyItsOwnStacks) {
  RecordRing ring(std::chrono::steady_clock::now());
  StackTable table(ring);
  system::SpinLock mutex;
  std::unique_lock lock(mutex);
  std::map<StackNumber, std::uint32_t> lines;
  const auto line_of = [&](std::uint32_t stack) {
    ScriptedStacks::running = stack;
    const StackNumber number = table.find(StackTable::fingerprint(), 0, lock).number;
    std::vector<RecordRing::Page> pages;
    ring.exchange(pages);
    for (const RecordRing::Page& page : pages) {
      const auto& described = std::get<NewStack>(page.at(0).body);
      lines[described.number] = described.frames.at(0).line;
    }
    return lines.at(number);
  };
  set_stack_walker(&ScriptedStacks::walker);
  for (std::uint32_t deaths = 0; deaths < 10; ++deaths) {
    // Other code has taken the first stack's address.
    ScriptedStacks::generations[1] = deaths;
    ++ScriptedStacks::epoch;
    EXPECT_EQ(line_of(1), 1 + (1000 * deaths));
    for (std::uint32_t stack = 2; stack <= 100; ++stack) EXPECT_EQ(line_of(stack), stack);
  }
  set_stack_walker(nullptr);
  EXPECT_EQ(ScriptedStacks::descriptions, 99 + 10);
}

}  // namespace
}  // namespace memgauge::tracking
