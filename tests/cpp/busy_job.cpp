// A job without PyTorch that allocates as fast as the monitor lets it, for soaks and kills.
//
//   busy_job FOLDER STEPS [LEAK_BYTES [STEPS_PER_FLUSH]]
//
// With STEPS_PER_FLUSH it waits for the disk that often, so that no event is lost on a slow one.
// It prints its true peak and count of events, and its own resident memory along the way.

#include "busy_job.hpp"

#include <chrono>
#include <iostream>
#include <span>
#include <string>

#include "monitor/process.hpp"
#include "recorder/job.hpp"
#include "sensors/process_memory.hpp"

int main(int count, char** words) try {
  using namespace memgauge;
  const std::vector<std::string> arguments(words + 1, words + count);
  const std::uint64_t steps = std::stoull(arguments.at(1));
  const std::uint64_t leak = arguments.size() > 2 ? std::stoull(arguments[2]) : 0;
  const std::uint64_t steps_per_flush = arguments.size() > 3 ? std::stoull(arguments[3]) : 0;
  monitor::Monitor& monitor = monitor::current();
  monitor.set_metadata("", "program", "busy_job");
  monitor.recordings().start(arguments.at(0));
  testing::BusyJob job(monitor, {.spike_step = steps * 3 / 7, .leak = leak});
  std::string resident;
  for (std::uint64_t step = 1; step <= steps; ++step) {
    job.run_step();
    if (steps_per_flush != 0 && step % steps_per_flush == 0) monitor.recordings().flush();
    if (step % std::max<std::uint64_t>(steps / 10, 1) != 0) continue;
    const auto memory = sensors::read_resident_memory("/proc/self");
    resident += (resident.empty() ? "" : ", ") + std::to_string(memory ? memory->now : 0);
  }
  std::cout << R"({"peak": )" << job.peak() << R"(, "events": )" << job.events()
            << R"(, "resident": [)" << resident << "]}\n";
} catch (const std::exception& error) {
  std::cerr << "busy_job FOLDER STEPS [LEAK_BYTES [STEPS_PER_FLUSH]]: " << error.what() << "\n";
  return 2;
}
