#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sensors/gpu_memory.hpp"
#include "sensors/shared_library.hpp"

namespace memgauge::sensors {

/// A GPU's name and the processes that compute on it, as far as they are known.
struct GpuProcesses {
  std::string name;
  std::vector<std::pair<std::int64_t, std::optional<std::uint64_t>>> processes;
};

/// NVIDIA's management library, loaded at run time. It creates no CUDA context.
class Nvml {
 public:
  explicit Nvml(const std::string& library = "libnvidia-ml.so.1",
                std::filesystem::path proc = "/proc");
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  /// The UUIDs of the GPUs that we may read.
  [[nodiscard]] Sensed<std::vector<std::string>> list() const;

  /// By UUID, because NVML's numbers are not CUDA's. Without a prefix it may be a MIG instance's.
  /// A `pid`'s share takes a list of all processes, which can hold the driver's lock for some ms.
  [[nodiscard]] Sensed<GpuMemory> read(const std::string& uuid,
                                       std::optional<std::int64_t> pid) const;

  [[nodiscard]] GpuProcesses list_processes(const std::string& uuid) const;

 private:
  SharedLibrary library_;
  std::filesystem::path proc_;
  /// Empty once initialised.
  std::string failure_;
};

}  // namespace memgauge::sensors
