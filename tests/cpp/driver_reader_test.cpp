#include "recorder/driver_reader.hpp"

#include <gtest/gtest.h>

#include "model/metadata.hpp"
#include "scripted_nvml.hpp"
#include "support.hpp"
#include "system/system.hpp"

namespace memgauge::recorder {
namespace {

class Driver : public ::testing::Test {
 protected:
  Driver() {
    nvml_script = {.processes = {{system::process_id(), 250}}};
    events->set_metadata(device, metadata::uuid, "1");
  }

  /// As the allocator would: the driver sees the segment, and then we do.
  void reserve(std::uint64_t bytes) {
    nvml_script.free -= bytes;
    nvml_script.processes[0].second += bytes;
    events->emit(event::SegmentAdd{device, {}, nvml_script.free, bytes});
  }

  event::DriverRead read(bool ran_out = false) {
    reader.expire(ran_out);
    reader.record();
    return events->ledger().device(device).latest_read.value_or(DriverView{}).read;
  }

  std::shared_ptr<EventStream> events = std::make_shared<EventStream>();
  DeviceId device = events->catalog().intern_device("cuda:0");
  DriverReader reader{events, testing::build_folder() / "libscripted_nvml.so"};
};

TEST_F(Driver, ProcessesAreListedOnlyWhenMemoryOutsideTheAllocatorHasChanged) {
  for (std::uint64_t round = 1; round <= 10; ++round) {
    reserve(10);
    EXPECT_EQ(read().own, 250 + (10 * round));
  }
  const int at_first = nvml_script.listings;
  EXPECT_LE(at_first, 2);  // One to learn the list's length.
  nvml_script.free -= 30;
  EXPECT_EQ(read().own, 350);
  EXPECT_EQ(nvml_script.listings, 2 * at_first);
}

TEST_F(Driver, AGpuThatWasNeverUsedIsReadOnlyIfTheProcessRanOut) {
  EXPECT_EQ(read().total, 0);
  EXPECT_EQ(read(/*ran_out=*/true).free, 600);
}

TEST_F(Driver, OnUnifiedMemoryTheProcessOwnsItsHostMemoryToo) {
  nvml_script.total = 0;
  reserve(100);
  events->emit(event::HostRead{event::Gauge::other_anonymous, 4000});
  events->emit(event::Totals{DeviceId::cpu, {50'000, 0}, {}});
  EXPECT_EQ(read().own, 54'350);
}

}  // namespace
}  // namespace memgauge::recorder
