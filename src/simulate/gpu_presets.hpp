#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace memgauge::simulate {

struct GpuPreset {
  std::string_view key;
  std::string_view name;
  /// What CUDA reports as the device's total, which is less than the figure on the box.
  std::uint64_t total_mib;
  /// An allowance for the context and the libraries' own memory.
  std::uint64_t context_mib;
  int major;
  int minor;
  int multiprocessors;
};

std::span<const GpuPreset> gpu_presets();

/// Ignores letter case. Throws Error.
const GpuPreset& find_gpu(std::string_view key);

/// The environment variables that describe a virtual GPU to its preloaded library.
/// With a `capacity`, the allocator may have exactly that. Throws Error.
std::map<std::string, std::string> virtual_gpu_environment(std::string_view gpu,
                                                           std::optional<std::uint64_t> capacity,
                                                           int count);

}  // namespace memgauge::simulate
