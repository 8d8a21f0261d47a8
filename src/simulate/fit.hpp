#pragma once

#include <cstdint>
#include <optional>

#include "memgauge/report.hpp"

namespace memgauge::simulate {

/// The answer that a trial's report gives. `unbounded` is the same program on a GPU without a
/// limit, which shows what one that did not fit would need. `was_refused` is whether the guard kept
/// the program from a service.
Fit assess_fit(const Report& report, const Report* unbounded = nullptr, bool was_refused = false);

/// The steps after which a trial without a limit has shown what the job needs. Nothing if the job
/// fits, or would outgrow any GPU.
std::optional<std::uint64_t> steps_to_measure_need(const Report& report);

/// The highest peak of any GPU, allocated and reserved, and what PyTorch could have had there.
struct HighestPeak {
  std::uint64_t allocated = 0;
  std::uint64_t reserved = 0;
  std::uint64_t usable_capacity = 0;
};

std::optional<HighestPeak> fullest_gpu(const Report& report);

}  // namespace memgauge::simulate
