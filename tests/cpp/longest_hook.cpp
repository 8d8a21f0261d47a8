// Times each hook call of a recorded job that allocates a million blocks, replaces them, and frees
// them. Calls during which the kernel ran another thread on this core are left out.
//
//   longest_hook FOLDER

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <vector>

#include "monitor/process.hpp"

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint64_t blocks = 1'000'000;
constexpr std::uint64_t replacements = 5'000'000;
constexpr std::uint64_t block_size = 512;
/// PyTorch's own time between two calls, in a loop that does nothing else.
constexpr std::chrono::nanoseconds pace{800};

long times_preempted() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

/// The times of the slow calls, in microseconds.
class SlowCalls {
 public:
  template <class Call>
  void time(Call call) {
    const Clock::time_point start = Clock::now();
    call();
    const std::chrono::duration<double, std::micro> taken = Clock::now() - start;
    const long before = std::exchange(preempted_, times_preempted());
    if (before == preempted_ && taken.count() > 1) times_.push_back(taken.count());
    while (Clock::now() < start + pace) {
    }
  }

  void print() {
    std::ranges::sort(times_, std::greater{});
    times_.resize(std::max<std::size_t>(times_.size(), 1));
    std::cout << R"({"longest": )" << times_.front() << R"(, "over_100": )"
              << std::ranges::count_if(times_, [](double time) { return time > 100; }) << "}\n";
  }

 private:
  long preempted_ = times_preempted();
  std::vector<double> times_;
};

}  // namespace

int main(int count, char** words) try {
  using namespace memgauge;
  monitor::Monitor& monitor = monitor::current();
  monitor.recordings().start(std::vector<std::string>(words, words + count).at(1));
  const auto gpu = probes::TorchDevice::cuda(0);
  SlowCalls hooks;
  const auto allocate = [&](std::uint64_t block) {
    hooks.time([&] {
      monitor.observe(probes::Allocated{.device = gpu,
                                        .address = block * block_size,
                                        .size = block_size,
                                        .requested = block_size});
    });
  };
  const auto free = [&](std::uint64_t block) {
    hooks.time([&] { monitor.observe(probes::Freed{gpu, false, block * block_size}); });
  };
  for (std::uint64_t block = 0; block < blocks; ++block) allocate(block);
  for (std::uint64_t i = 0; i < replacements; ++i) {
    free(i % blocks);
    allocate(i % blocks);
  }
  for (std::uint64_t block = 0; block < blocks; ++block) free(block);
  hooks.print();

  // What the machine does to any code, such as interrupts and a hypervisor's pauses.
  SlowCalls control;
  for (std::uint64_t i = 0; i < 2 * (blocks + replacements); ++i)
    control.time([] { Clock::now(); });
  control.print();
} catch (const std::exception& error) {
  std::cerr << "longest_hook FOLDER: " << error.what() << "\n";
  return 2;
}
