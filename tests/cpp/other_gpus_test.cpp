#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>

#include "monitor/monitor.hpp"
#include "probes/torch_probes.hpp"

#include "support.hpp"

namespace memgauge {
namespace {

TEST(OtherGpus, TheReportCallAloneGivesExactPeaks) {
  void* const library = ::dlopen((testing::build_folder() / "libc10_xpu.so").c_str(), RTLD_LAZY);
  ASSERT_NE(library, nullptr);
  auto* const report = reinterpret_cast<void (*)(void*, std::int64_t, std::size_t, std::size_t)>(
      ::dlsym(library, "report_on_xpu_1"));
  static auto* const monitor = new monitor::Monitor;
  probes::notify = [](const probes::Observation& seen) noexcept { monitor->observe(seen); };
  const probes::Attachment attachment = probes::attach_to_torch(probes::Coverage::full);
  EXPECT_EQ(attachment.gpu, probes::Coverage::basic);
  EXPECT_EQ(attachment.gpu_type, "xpu");

  std::array<char, 2> blocks{};
  const StageId stage = monitor->begin_stage("stage");
  report(blocks.data(), 300, 1300, 2000);  // 1,000 bytes were there before the hook.
  report(blocks.data(), -300, 1000, 2000);
  report(&blocks[1], -1000, 0, 2000);
  const StageFigures figures = monitor->end_stage(stage).at("xpu:1");
  EXPECT_EQ(figures.peak, 1300);
  EXPECT_EQ(figures.peak_reserved, 2000);
  EXPECT_EQ(figures.end, 0);
  EXPECT_FALSE(monitor->metadata("xpu:1", "source"));
}

}  // namespace
}  // namespace memgauge
