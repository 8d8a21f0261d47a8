#pragma once

#include <string>
#include <vector>

namespace memgauge::virtual_gpu {

constexpr int most_devices = 16;

/// The one that CUDA gives for a device, by NVML's number.
std::string own_uuid(std::size_t index);

/// The machine's GPUs, given CUDA_VISIBLE_DEVICES as it is now.
///
/// That variable was written for another machine. So a UUID that is none of ours becomes the UUID
/// of a free device, and under `fit` the machine has as many GPUs as the list needs.
struct DeviceList {
  DeviceList();

  /// Of every GPU, as NVML numbers them.
  std::vector<std::string> uuids;
  /// NVML's numbers of those that CUDA shows, in CUDA's order.
  std::vector<int> visible;
};

}  // namespace memgauge::virtual_gpu
