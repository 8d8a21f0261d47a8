#include "analysis/findings/growth.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <optional>
#include <random>

#include "analysis/findings/findings.hpp"
#include "ledger/block_numbers.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"
#include "monitor/keeping_line.hpp"

namespace memgauge::analysis {
namespace {

/// A training loop with a model of 1 GiB, whose steps keep what the test tells them to.
class Loop {
 public:
  Loop() : gpu_(history_.catalog.intern_device("cuda:0")) {
    apply(event::Metadata{gpu_, history_.catalog.intern(metadata::capacity),
                          history_.catalog.intern(std::to_string(16 * gib))});
    allocate(1, gib);
  }

  void keep(std::uint64_t size) { kept_.push_back(allocate(2, size)); }

  void keep_only(std::size_t newest) {
    for (; kept_.size() > newest; kept_.pop_front()) free(kept_.front());
  }

  void step(std::uint64_t activations = 100 * mib) {
    free(allocate(3, activations));
    apply(event::Step{});
  }

  void iterate() { apply(event::Iteration{}); }
  void begin_cell() { apply(event::CellBegin{history_.catalog.intern("Cell")}); }
  void end_cell() { apply(event::CellEnd{}); }

  std::vector<Finding> findings() {
    ProcessView view(history_);
    ProcessReport process;
    process.outcome = Outcome::finished;
    return examine_process(view, process);
  }

  bool is_alarmed() {
    return std::ranges::any_of(findings(),
                               [](const Finding& f) { return f.severity != Severity::note; });
  }

  [[nodiscard]] std::size_t samples() const {
    return history_.ledger.device(gpu_).curve.samples.size();
  }

 private:
  void apply(const Event& next) { history_.ledger.apply(++time_, next); }

  BlockId allocate(std::uint32_t line, std::uint64_t size) {
    Catalog& catalog = history_.catalog;
    const StackId stack = catalog.intern(Frame{{}, catalog.intern("train.py"), {}, line});
    const BlockId block = numbers_.take();
    apply(event::Allocate{block, gpu_, catalog.intern(Site{.device = gpu_, .stack = stack}), 0,
                          size, size});
    return block;
  }

  void free(BlockId block) {
    apply(event::Free{block});
    numbers_.give_back(block);
  }

  History history_;
  DeviceId gpu_;
  BlockNumbers numbers_;
  std::deque<BlockId> kept_;
  Time time_ = 0;
};

/// A host that grows 2 MiB a step, `percent` of it free. `read` gives the temporaries that fill the
/// free space when malloc is asked at a step, or nothing when it is not.
bool is_blamed_on_malloc(std::uint64_t percent, std::uint64_t steps,
                         const std::function<std::optional<std::uint64_t>(std::uint64_t)>& read) {
  History history;
  for (std::uint64_t step = 0; step < steps; ++step) {
    const std::uint64_t gained = step * 2 * mib;
    const Level level{gib + gained, 0};
    const auto apply = [&](const Event& next) { history.ledger.apply(step, next); };
    apply(event::Totals{DeviceId::host, level, level});
    apply(event::HostRead{event::Gauge::other_anonymous, level.allocated});
    if (const auto temporaries = read(step)) {
      const std::uint64_t free = (512 * mib) + (gained * percent / 100);
      apply(event::HostRead{event::Gauge::malloc_free, free - *temporaries});
    }
    apply(event::Step{});
  }
  ProcessView view(history);
  const std::optional<Finding> finding = find_host_leak(view);
  EXPECT_TRUE(finding);
  return finding && finding->summary.ends_with("malloc has not returned");
}

TEST(Growth, ACellsLeakIsJudgedByThatCellUntilALaterOneFreesIt) {
  for (const bool has_cells : {false, true}) {
    Loop loop;
    const auto cell = [&](int steps, std::uint64_t activations, std::uint64_t kept) {
      if (has_cells) loop.begin_cell();
      for (int step = 0; step < steps; ++step) {
        if (kept > 0) loop.keep(kept);
        loop.step(activations);
      }
      if (has_cells) loop.end_cell();
    };
    cell(20, 8 * gib, 0);
    cell(40, mib, 8 * mib);
    cell(20, mib, 0);
    EXPECT_EQ(loop.is_alarmed(), has_cells);
    loop.begin_cell();
    loop.keep_only(0);
    loop.end_cell();
    EXPECT_FALSE(loop.is_alarmed());
  }
}

TEST(Growth, AVariableIsAboutToBeReplacedOnlyByAPlainAssignment) {
  using monitor::is_about_to_be_replaced;
  EXPECT_TRUE(is_about_to_be_replaced("a=f()", 1, "a"));
  EXPECT_TRUE(is_about_to_be_replaced("g()\nb, a = f(\n  1\n)\nh(a)", 3, "a"));
  EXPECT_TRUE(is_about_to_be_replaced("b = g(x[:1]); a = f(); h(a)", 1, "a"));
  for (const char* code : {"if c: b = 1; a = f()", "a = f(';', a)", "f('; a = 1')", "b # ; a = 1"})
    EXPECT_FALSE(is_about_to_be_replaced(code, 1, "a")) << code;
  EXPECT_FALSE(is_about_to_be_replaced("a = f()\nh(a)", 2, "a"));
  for (const char* code : {"a = f(\n  a)", "a += f()", "a == f()", "a.b = f()", "a[0] = f()",
                           "if c:\n  a = f()", "f(a=1)", "b = a\na = f()", "b = f()"})
    EXPECT_FALSE(is_about_to_be_replaced(code, 1, "a")) << code;
}

TEST(Growth, WhatACellCollectsBeforeTrainingIsItsData) {
  Loop loop;
  loop.begin_cell();
  for (int item = 0; item < 40; ++item) {
    loop.iterate();
    loop.keep(32 * mib);
  }
  EXPECT_TRUE(loop.is_alarmed());
  loop.begin_cell();
  loop.step();
  EXPECT_FALSE(loop.is_alarmed());
}

TEST(Growth, MallocsShareDoesNotDependOnWhenItWasRead) {
  constexpr std::uint64_t period = 12;
  for (const std::uint64_t percent : {45U, 55U}) {
    for (std::uint64_t offset = 0; offset < period; ++offset) {
      const auto read = [offset](std::uint64_t step) {
        return step % period == offset ? std::optional<std::uint64_t>(0) : std::nullopt;
      };
      EXPECT_EQ(is_blamed_on_malloc(percent, 60, read), percent > 50) << offset;
    }
  }
}

TEST(Growth, AStepsTemporariesDoNotChangeMallocsShare) {
  for (const std::uint64_t percent : {45U, 55U}) {
    for (const std::uint64_t steps : {60U, 600U}) {
      for (std::uint64_t offset = 0; offset < 5; ++offset) {
        // Four readings in five fall inside a step.
        const auto read = [offset](std::uint64_t step) { return (step + offset) % 5 * 100 * mib; };
        EXPECT_EQ(is_blamed_on_malloc(percent, steps, read), percent > 50)
            << steps << ' ' << offset;
      }
    }
  }
}

TEST(Growth, ASlowLeakThatStartsLateHasItsRateInALongRun) {
  Loop loop;
  loop.keep(mib);
  for (int step = 0; step < 100'000; ++step) {
    if (step >= 60'000 && step % 10 == 0) loop.keep(100 * kib);
    loop.step();
  }
  const Finding leak = loop.findings().at(0);
  EXPECT_EQ(leak.kind, Kind::leak);
  EXPECT_EQ(leak.bytes_per_step, 10 * kib);
  EXPECT_EQ(leak.where.value_or(SourceLine{}).line, 2);
  EXPECT_LE(loop.samples(), Curve::max_samples);
}

TEST(Growth, NoisyLeaksAreFoundAndNoisyBuffersAreNot) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    const std::size_t length = 1 + (random() % 100);
    Loop leaking;
    Loop buffered;
    for (int step = 0; step < 300; ++step) {
      const std::uint64_t size = mib + (random() % (8 * mib));
      for (Loop* loop : {&leaking, &buffered}) {
        loop->keep(size);
        if (loop == &buffered) loop->keep_only(length);
        loop->step(20 * size);
      }
    }
    ASSERT_FALSE(buffered.is_alarmed()) << seed;
    const auto rate = static_cast<double>(leaking.findings().at(0).bytes_per_step.value_or(0));
    ASSERT_NEAR(rate / mib, 5, 0.5) << seed;
  }
}

TEST(Growth, WhatEachEpochGivesBackIsNoLeak) {
  Loop loop;
  for (int step = 1; step < 400; ++step) {
    loop.keep(20 * mib);
    loop.step();
    if (step % 100 == 0) loop.keep_only(0);
    // Nothing can be known of the first epoch until it ends.
    ASSERT_FALSE(step > 101 && loop.is_alarmed()) << step;
  }
}

TEST(Growth, AFewStepsAreTooEarlyToTell) {
  Loop loop;
  for (int step = 0; step < 6; ++step) {
    loop.keep(20 * mib);
    loop.step();
  }
  EXPECT_EQ(loop.findings().at(0).kind, Kind::growing);
  EXPECT_FALSE(loop.is_alarmed());
}

TEST(KeepingLine, KnowsTheWaysToAddToAVariable) {
  for (const char* line :
       {"kept += loss", "self.kept.append(x)", "kept[k[0]].extend(x)", "kept[i] = x",
        "kept = torch.cat([kept, x])", "out, kept = rnn(x, kept)"}) {
    EXPECT_TRUE(monitor::adds_to(line, "kept")) << line;
  }
  for (const char* line : {"kept = []", "x = kept[0]", "unkept += 1", "kept_too.append(x)",
                           "print(kept)  # kept += 1", "x = f(kept, kept)"}) {
    EXPECT_FALSE(monitor::adds_to(line, "kept")) << line;
  }
}

}  // namespace
}  // namespace memgauge::analysis
