#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "analysis/report/report_builder.hpp"
#include "analysis/timeline/step_table.hpp"
#include "formats/recording/recording_buffer.hpp"
#include "formats/recording/recording_reader.hpp"
#include "formats/recording/wire.hpp"
#include "memgauge/memgauge.hpp"
#include "model/bytes.hpp"
#include "random_run.hpp"
#include "support.hpp"

namespace memgauge::formats {
namespace {

constexpr ChunkLimits small_chunks{.frame_bytes = 200, .chunk_bytes = 1000};

std::string file_of(const std::vector<Payload>& payloads) {
  std::string bytes = file_header();
  for (const Payload& payload : payloads) append_frame(bytes, payload);
  return bytes;
}

History read_bytes(const std::string& bytes, const Watchers& watch = {}) {
  std::istringstream in(bytes);
  return read_recording(in, "test", watch);
}

/// The report, without what only says how complete the details were.
std::string figures_of(History history, bool with_past_blocks = true) {
  history.lost_events = history.damaged_places = 0;
  history.truncated = false;
  analysis::ReportBuilder builder;
  builder.add(std::move(history));
  Report report = std::move(builder).finish({});
  for (DeviceReport& device : report.processes.at(0).devices) {
    if (with_past_blocks) continue;
    device.at_failure.reset();
    PeakReport& peak = device.at_peak;
    peak.tensors.clear();
    peak.unknown.clear();
    peak.from_this_pass = peak.from_earlier = std::nullopt;
  }
  return memgauge::to_json(report);
}

/// An event in terms that do not depend on any numbering.
std::string spell(const History& history, const Event& next) {
  std::ostringstream text;
  text << history.ledger.state().time << ' ' << next.index();
  std::visit(
      [&](const auto& kind) {
        if constexpr (requires { kind.block; }) {
          const Block& block = history.ledger.state().blocks.at(index_of(kind.block));
          const Site& site = history.catalog[block.site];
          text << ' ' << block.address << ' ' << block.size << ' ' << block.requested << ' '
               << index_of(block.state) << ' ' << site.stream << history.catalog[block.device];
          for (StackId at = site.stack; at != StackId::none; at = history.catalog[at].caller) {
            text << history.catalog[history.catalog[at].file] << history.catalog[at].line;
          }
        }
        if constexpr (requires { kind.stream; }) text << ' ' << kind.stream;
        if constexpr (requires { kind.pool_low; }) text << ' ' << kind.pool_high << kind.pool_low;
      },
      next);
  return text.str();
}

struct Written {
  explicit Written(unsigned seed, ChunkLimits limits = small_chunks, Time length = 6000) {
    testing::RandomRun run(truth.catalog, seed);
    RecordingBuffer buffer(truth.catalog, truth.ledger, limits);
    for (Time time = 0; time < length; ++time) {
      const Event next = run.next();
      truth.ledger.apply(time * time, next);
      buffer.add(time * time, next);
      events.push_back(spell(truth, next));
    }
    payloads = buffer.take();
  }

  History truth;
  std::vector<std::string> events;
  std::vector<Payload> payloads;
};

std::vector<std::string> events_in(const std::string& bytes) {
  std::vector<std::string> events;
  read_bytes(bytes,
             {[&](const History& h, const Event& next) { events.push_back(spell(h, next)); }});
  return events;
}

TEST(Recording, ChecksumIsZlibs) { EXPECT_EQ(crc32("123456789"), 0xcbf43926); }

TEST(Recording, ReadsBackEveryEvent) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    Written written(seed);
    ASSERT_GT(std::ranges::count(written.payloads, FrameKind::checkpoint, &Payload::kind), 2);
    const std::string bytes = file_of(written.payloads);
    EXPECT_EQ(events_in(bytes), written.events);
    EXPECT_EQ(read_bytes(bytes).lost_events, 0);
    EXPECT_EQ(figures_of(read_bytes(bytes)), figures_of(std::move(written.truth)));
  }
}

TEST(Recording, KeepsCellsAcrossCheckpoints) {
  History truth;
  testing::RandomRun run(truth.catalog, 1);
  RecordingBuffer buffer(truth.catalog, truth.ledger, small_chunks);
  for (Time time = 0; time < 30'000; ++time) {
    const TextId name = truth.catalog.intern("Cell " + std::to_string(time / 100));
    Event next = event::CellBegin{name};
    if (time % 100 == 90) {
      next = event::CellEnd{name, time % 300 == 90};
    } else if (time % 100 != 0) {
      next = run.next();
    }
    truth.ledger.apply(time, next);
    buffer.add(time, next);
  }
  EXPECT_EQ(truth.ledger.state().cells.size(), 256);
  EXPECT_EQ(figures_of(read_bytes(file_of(buffer.take()))), figures_of(std::move(truth)));
}

TEST(Recording, TheLastChunkAloneGivesEveryFigure) {
  Written written(7);
  auto last = written.payloads.end();
  while ((--last)->kind != FrameKind::checkpoint) {
  }
  History history = read_bytes(file_of({last, written.payloads.end()}));
  EXPECT_GT(history.lost_events, 0);
  EXPECT_EQ(figures_of(std::move(history)), figures_of(std::move(written.truth)));
}

TEST(Recording, AFullQueueLosesDetailButNoFigure) {
  Written written(8, {.frame_bytes = 200, .waiting_bytes = 2000});
  History history = read_bytes(file_of(written.payloads));
  EXPECT_GT(history.lost_events, 3000);
  EXPECT_EQ(figures_of(std::move(history)), figures_of(std::move(written.truth)));
}

TEST(Recording, ASlowStreamOfNewSizesDoesNotFillTheEncoder) {
  History run;
  RecordingBuffer buffer(run.catalog, run.ledger, {.chunk_bytes = gib});
  buffer.take();
  const SiteId site = run.catalog.intern(Site{.device = DeviceId::cpu});
  const auto add = [&](const auto& next) {
    run.ledger.apply(0, next);
    buffer.add(0, next);
  };
  std::ptrdiff_t new_chunks = 0;
  for (std::uint64_t size = 1; size <= 40'000; ++size) {
    add(event::Allocate{BlockId{}, DeviceId::cpu, site, 0, size, size});
    add(event::Free{BlockId{}});
    // Too few events to fill a frame.
    if (size % 50 == 0) {
      new_chunks += std::ranges::count(buffer.take(), FrameKind::checkpoint, &Payload::kind);
    }
  }
  EXPECT_EQ(new_chunks, 1);
}

TEST(Recording, AChunkAloneGivesEveryStepThatItHolds) {
  History run;
  RecordingBuffer buffer(run.catalog, run.ledger, {.chunk_bytes = 20'000});
  const SiteId site = run.catalog.intern(Site{.device = DeviceId::cpu});
  const auto add = [&](const auto& next) {
    run.ledger.apply(0, next);
    buffer.add(0, next);
  };
  constexpr std::size_t steps = 300;
  for (std::size_t step = 0; step < steps; ++step) {
    for (int block = 0; block < 170; ++block) {
      add(event::Allocate{BlockId{}, DeviceId::cpu, site, 0, 8, 8});
      add(event::Free{BlockId{}});
    }
    add(event::Step{});
  }
  std::vector<std::vector<Payload>> chunks;
  for (const Payload& payload : buffer.take()) {
    if (payload.kind == FrameKind::checkpoint) chunks.emplace_back();
    chunks.back().push_back(payload);
  }
  std::size_t rows = 0;
  for (const std::vector<Payload>& chunk : chunks) {
    analysis::StepTable table([&rows](const StepRow& row) { rows += row.events == 340 ? 1 : 0; });
    read_bytes(file_of(chunk), table.watchers());
  }
  EXPECT_GT(chunks.size(), 5);
  EXPECT_EQ(rows, steps);
}

TEST(Recording, ATruncatedFileIsTrueUpToItsEnd) {
  const Written written(9, small_chunks, 1500);
  const std::string bytes = file_of(written.payloads);
  std::size_t previous = 0;
  for (std::size_t size = 100; size < bytes.size(); size += 97) {
    const auto events = events_in(bytes.substr(0, size));
    ASSERT_GE(events.size(), previous);
    ASSERT_TRUE(std::equal(events.begin(), events.end(), written.events.begin()));
    previous = events.size();
  }
  EXPECT_GT(previous, 1400);
  EXPECT_TRUE(read_bytes(bytes.substr(0, bytes.size() - 1)).truncated);
}

TEST(Recording, DamageCostsOnlyItsChunk) {
  Written written(10);
  const std::string bytes = file_of(written.payloads);
  const std::string expected = figures_of(std::move(written.truth));
  for (std::size_t at = file_header().size(); at < 600; at += 7) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(~damaged[at]);
    History history = read_bytes(damaged);
    ASSERT_EQ(history.damaged_places, 1);
    ASSERT_LT(history.lost_events, 200);
    ASSERT_EQ(figures_of(std::move(history)), expected);
  }
}

TEST(Recording, NonsenseUnderAGoodChecksumIsSurvived) {
  const Written written(11, small_chunks, 600);
  std::mt19937_64 random(0);
  int noticed = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<Payload> payloads = written.payloads;
    std::string& bytes = payloads[1 + (random() % (payloads.size() - 1))].bytes;
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    History history = read_bytes(file_of(payloads));
    noticed += history.damaged_places > 0 ? 1 : 0;
    figures_of(std::move(history));
  }
  EXPECT_GT(noticed, 1000);
}

TEST(Recording, ADropIsToldFromALoss) {
  Written written(12);
  std::vector<Payload>& payloads = written.payloads;
  const auto chunk_after = [&](auto from) {
    return std::ranges::find(from + 1, payloads.end(), FrameKind::checkpoint, &Payload::kind);
  };
  const auto second = chunk_after(payloads.begin());
  const auto place = payloads.erase(second, chunk_after(second));
  const std::uint64_t lost = read_bytes(file_of(payloads)).lost_events;
  payloads.insert(place, {FrameKind::dropped, ""});
  const History history = read_bytes(file_of(payloads));
  EXPECT_GT(lost, 0);
  EXPECT_EQ(std::pair(history.lost_events, history.dropped_events), std::pair(0UL, lost));
}

/// As a later release might write it: with more fields in each record, and a new record before it.
std::string with_additions(std::string_view checkpoint_or_events, std::vector<bool>& has_address) {
  ByteWriter unknown;
  put_field(unknown, 90, 7);
  put_field(unknown, 91, "\xff\xff");
  ByteWriter out;
  for (ByteReader in(checkpoint_or_events); in.remaining() > 0;) {
    EntryHead head = read_head(in);
    put_head(out, {Tag::record, 900, std::exchange(head.microseconds, 0)});
    out.text(unknown.bytes());
    put_head(out, head);
    if (head.tag == Tag::record) {
      const std::string bytes(in.text());
      out.text(std::string(unknown.bytes()).append(bytes).append(unknown.bytes()));
      if (head.number == record_kind<AllocationKey>)
        has_address.push_back(bytes.ends_with("\x0c\x01"));
    } else if (head.tag == Tag::allocate && has_address.at(head.number - 1)) {
      const std::uint64_t code = in.varint();
      out.varint(code);
      if (code == full_address) out.varint(in.varint());
    }
  }
  return std::string(out.bytes());
}

TEST(Recording, UnknownFramesRecordsAndFieldsAreSkipped) {
  Written written(13);
  std::vector<Payload> later;
  std::vector<bool> has_address;
  for (const Payload& payload : written.payloads) {
    if (payload.kind == FrameKind::checkpoint) has_address.clear();
    later.push_back({payload.kind, with_additions(payload.bytes, has_address)});
    later.push_back({FrameKind{'X'}, "\xff\xff"});
  }
  const std::string bytes = file_of(later);
  EXPECT_EQ(read_bytes(bytes).damaged_places, 0);
  EXPECT_EQ(events_in(bytes), written.events);
  EXPECT_EQ(figures_of(read_bytes(bytes)), figures_of(std::move(written.truth)));
}

// Released versions must open for ever. A fixture is RandomRun's seed 1, as that version wrote it.
TEST(Recording, EveryVersionOpensWhole) {
  for (std::uint32_t version = 1; version <= format_version; ++version) {
    const std::string bytes = testing::read_file(testing::project_folder() / "tests/fixtures" /
                                                 ("format-" + std::to_string(version) + ".mgr"));
    ASSERT_TRUE(bytes.starts_with(file_header(version)));
    Written written(1, small_chunks, 1000);
    EXPECT_EQ(events_in(bytes), written.events);
    // Their checkpoints have each site's bytes at the peak, but not its blocks.
    EXPECT_EQ(figures_of(read_bytes(bytes), false), figures_of(std::move(written.truth), false));
  }
}

}  // namespace
}  // namespace memgauge::formats
