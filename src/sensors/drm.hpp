#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sensors/gpu_memory.hpp"

// AMD and Intel GPUs, through sysfs and the DRM lines of /proc/PID/fdinfo. `root` is "/".
namespace memgauge::sensors {

struct AmdCard {
  /// Like "0000:0b:00.0".
  std::string pci_address;
  std::uint64_t vram_total = 0;
  std::uint64_t vram_used = 0;
  /// Host memory that the GPU maps. On an APU, most use is here.
  std::uint64_t gtt_total = 0;
  std::uint64_t gtt_used = 0;
};

/// `drm_folder` is like /sys/class/drm.
std::vector<AmdCard> list_amd_cards(const std::filesystem::path& drm_folder);

/// The device memory that some processes hold between them, by PCI address. A client that several
/// descriptors or processes share counts once.
std::map<std::string, std::uint64_t> read_drm_usage(const std::filesystem::path& proc,
                                                    std::span<const std::int64_t> pids);

/// Without an address, the one GPU on which the process holds memory. Intel's drivers publish no
/// totals, so those come from `capacity` and from the processes that we may inspect.
Sensed<GpuMemory> read_drm_memory(const std::filesystem::path& root, std::int64_t pid,
                                  std::optional<std::string> pci_address,
                                  std::optional<std::uint64_t> capacity);

}  // namespace memgauge::sensors
