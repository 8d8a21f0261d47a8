#include "simulate/gpu_presets.hpp"

#include <array>

#include "memgauge/error.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::simulate {
namespace {

constexpr std::array<GpuPreset, 12> presets{{
    {"T4", "Tesla T4", 14'913, 300, 7, 5, 40},
    {"L4", "NVIDIA L4", 22'478, 400, 8, 9, 58},
    {"A10G", "NVIDIA A10G", 22'502, 400, 8, 6, 80},
    {"RTX-3090", "NVIDIA GeForce RTX 3090", 24'124, 400, 8, 6, 82},
    {"RTX-4090", "NVIDIA GeForce RTX 4090", 24'080, 500, 8, 9, 128},
    {"RTX-5090", "NVIDIA GeForce RTX 5090", 32'100, 600, 12, 0, 170},
    {"A100-40", "NVIDIA A100-SXM4-40GB", 40'326, 550, 8, 0, 108},
    {"A100-80", "NVIDIA A100-SXM4-80GB", 81'038, 550, 8, 0, 108},
    {"L40S", "NVIDIA L40S", 45'372, 550, 8, 9, 142},
    {"H100", "NVIDIA H100 80GB HBM3", 80'995, 700, 9, 0, 132},
    {"H200", "NVIDIA H200", 143'072, 700, 9, 0, 132},
    {"B200", "NVIDIA B200", 182'630, 800, 10, 0, 148},
}};

// Each device's addresses must fit in the range that the virtual GPU sets aside for it.
constexpr std::uint64_t max_capacity = 1024 * gib;
constexpr int max_count = 16;

}  // namespace

std::span<const GpuPreset> gpu_presets() { return presets; }

const GpuPreset& find_gpu(std::string_view key) {
  std::string known;
  for (const GpuPreset& preset : presets) {
    if (lower_case(preset.key) == lower_case(key)) return preset;
    known += (known.empty() ? "" : ", ") + std::string(preset.key);
  }
  throw Error(in_quotes(key) + " is not a known GPU; choose one of " + known);
}

std::map<std::string, std::string> virtual_gpu_environment(std::string_view gpu,
                                                           std::optional<std::uint64_t> capacity,
                                                           int count) {
  if (capacity > max_capacity) throw Error("a virtual GPU's capacity can be at most 1 TiB");
  if (capacity.value_or(mib) < mib)
    throw Error("a capacity needs a unit, as in 24GiB, and at least 1 MiB");
  if (count < 1 || count > max_count) throw Error("there can be 1 to 16 virtual GPUs");
  const GpuPreset& preset = find_gpu(gpu);
  return {
      {"MEMGAUGE_VIRTUAL_GPU", std::string(preset.name)},
      {"MEMGAUGE_VIRTUAL_COUNT", std::to_string(count)},
      {"MEMGAUGE_VIRTUAL_TOTAL", std::to_string(capacity.value_or(preset.total_mib * mib))},
      {"MEMGAUGE_VIRTUAL_CONTEXT", std::to_string(capacity ? 0 : preset.context_mib * mib)},
      {"MEMGAUGE_VIRTUAL_MAJOR", std::to_string(preset.major)},
      {"MEMGAUGE_VIRTUAL_MINOR", std::to_string(preset.minor)},
      {"MEMGAUGE_VIRTUAL_MULTIPROCESSORS", std::to_string(preset.multiprocessors)},
  };
}

}  // namespace memgauge::simulate
