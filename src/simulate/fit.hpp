#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "memgauge/report.hpp"

namespace memgauge::simulate {

/// Sets `report.fit`. `unbounded` is the same program on a GPU without a limit, which shows what
/// one that did not fit would need. `was_refused` is whether the guard kept the program from a
/// service.
void assess_fit(Report& report, const Report* unbounded = nullptr, bool was_refused = false);

/// False while the job is still loading, compiling or in its first step.
bool has_begun_work(const Report& report);

/// For a trial that is still running.
std::string describe_progress(const Report& report);

/// How many GPUs the program needs, if it was stopped because it asked for one that it lacked.
std::optional<int> gpus_asked_for(const Report& report);

/// Whether the job's tensors alone are more than the GPU of the `failed` trial holds.
bool exceeds_any_setting(const Report& failed, const Report& unbounded);

/// The steps after which a trial without a limit has shown what the job needs. Nothing if the job
/// fits, or would outgrow any GPU.
std::optional<std::uint64_t> steps_to_measure_need(const Report& report);

/// The GPU that reserved the most, and its process. Both are null if none was used.
std::pair<const ProcessReport*, const DeviceReport*> fullest_device(const Report& report);

/// The highest peak of any GPU, allocated and reserved, and what PyTorch could have had there.
struct HighestPeak {
  std::uint64_t allocated = 0;
  std::uint64_t reserved = 0;
  std::uint64_t usable_capacity = 0;
  /// Parameters, gradients and the optimizer's state.
  std::uint64_t model = 0;
};

std::optional<HighestPeak> fullest_gpu(const Report& report);

}  // namespace memgauge::simulate
