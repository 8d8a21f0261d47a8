#pragma once

#include <cstddef>
#include <cstdint>

#include "probes/observation.hpp"

// The calls by which PyTorch's allocators tell its profiler of every block, profiling or not.
namespace memgauge::probes {

constexpr const char* report_usage_symbol = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
using ReportUsage = void(void* block, std::int64_t signed_size, std::size_t allocated,
                         std::size_t reserved, TorchDevice device);

constexpr const char* report_oom_symbol = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
using ReportOom = void(std::int64_t size, std::size_t allocated, std::size_t reserved,
                       TorchDevice device);

}  // namespace memgauge::probes
