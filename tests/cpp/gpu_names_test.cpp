#include "simulate/gpu_names.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "memgauge/error.hpp"

namespace memgauge::simulate {
namespace {

std::string key_or_error(std::string_view name) try {
  return std::string(find_gpu(name).key);
} catch (const Error& error) {
  return error.what();
}

TEST(GpuNames, EachPresetIsFoundByItsKeyAndByTheNameThatItReports) {
  for (const GpuPreset& gpu : gpu_presets()) {
    EXPECT_EQ(key_or_error(gpu.key), gpu.key);
    // nvidia-smi gives the 8 GB and 16 GB cards one name.
    const std::string size = gpu.key.ends_with("60-Ti-16") ? " 16GB" : "";
    EXPECT_EQ(key_or_error(std::string(gpu.name) + size + " (virtual)"), gpu.key);
  }
}

TEST(GpuNames, AreReadAsCloudsAndPeopleWriteThem) {
  const std::map<std::string, std::vector<std::string>> spellings{
      {"A100-80",
       {"A100-80GB", "nvidia-a100-80gb", "NVIDIA A100 80GB PCIe", "a100 80 G", "A100_80GB_SXM",
        "a10080gb"}},
      {"A100-40", {"NVIDIA A100-PCIE-40GB"}},
      {"T4", {"nvidia-tesla-t4", "NVIDIA_TESLA_T4", " Tesla T4\r\n"}},
      {"L4", {"nvidia-l4", "l4 24GB"}},
      {"L40", {"l40"}},
      {"A10", {"NVIDIA-A10"}},
      {"A10G", {"a10g"}},
      {"H100", {"nvidia-h100-80gb", "nvidia-h100-mega-80gb", "nvidia_h100_80gb_hbm3", "H100 SXM5"}},
      {"H100-PCIe", {"H100 80GB PCIe"}},
      {"H100-NVL", {"h100 94gb"}},
      {"H200", {"nvidia-h200-141gb", "NVIDIA H200 NVL"}},
      {"RTX-4090", {"rtx 4090", "4090", "NVIDIA-GeForce-RTX-4090"}},
      {"RTX-5090", {"RTX5090"}},
      {"RTX-4070-Ti-Super", {"4070tisuper"}},
      {"RTX-A6000", {"A6000", "RTXA6000"}},
      {"RTX-6000-Ada", {"RTX6000-Ada", "6000ada"}},
      {"RTX-PRO-6000",
       {"nvidia-rtx-pro-6000", "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"}},
      {"V100-32", {"Tesla V100-PCIE-32GB"}}};
  for (const auto& [key, names] : spellings) {
    for (const std::string& name : names) EXPECT_EQ(key_or_error(name), key) << name;
  }
}

TEST(GpuNames, AnAmbiguousOneListsItsCandidates) {
  for (const auto& [name, candidates] :
       std::map<std::string, std::string>{{"A100", "A100-40, A100-80"},
                                          {"nvidia-tesla-v100", "V100-16, V100-32"},
                                          {"RTX 6000", "RTX-6000-Ada, RTX-PRO-6000"}}) {
    EXPECT_EQ(key_or_error(name),
              ("'" + name + "' could be more than one GPU; name it in full: ").append(candidates));
  }
}

TEST(GpuNames, ACountOfOneIsIgnoredAndALargerOneIsExplained) {
  for (const char* name : {"1x H100 SXM", "1xH100", "gpu_1x_h100_sxm5", "H100:1", "H100 x1"}) {
    EXPECT_EQ(key_or_error(name), "H100") << name;
  }
  for (const std::string name : {"8xH100", "8 x RTX 4090", "gpu_8x_a100", "H100:8", "T4 x8"}) {
    EXPECT_EQ(key_or_error(name),
              "'" + name +
                  "' is 8 GPUs; name one, and give their number with --count or "
                  "fit's --world-size");
  }
}

TEST(GpuNames, AreToldFromAProgramsOwnDeviceOptions) {
  for (const char* name : {"L4", "1xL4", "8xH100", "A100:2"}) {
    EXPECT_TRUE(mentions_gpu(name)) << name;
  }
  for (const char* device : {"0", "0,1", "cuda:1", "auto"}) {
    EXPECT_FALSE(mentions_gpu(device)) << device;
  }
}

TEST(GpuNames, AnotherCardIsNeverTakenForAPreset) {
  for (const char* name : {"",
                           "nvidia",
                           "RTX 4090 Laptop GPU",
                           "RTX 4090 D",
                           "RTX 3060 Ti",
                           "RTX 3060 8GB",
                           "RTX 3080",
                           "RTX 4060",
                           "NVIDIA GeForce RTX 4060 Ti",
                           "RTX A1000",
                           "T400",
                           "GH200",
                           "GB200",
                           "A800",
                           "H20",
                           "A100-20GB",
                           "Quadro RTX 6000",
                           "H100:8",
                           "NVIDIA-A100-SXM4-80GB-MIG-3g.40gb",
                           "L4 A10",
                           "MI300X"}) {
    EXPECT_THROW(find_gpu(name), Error) << name;
  }
  EXPECT_EQ(key_or_error("RTX 3080"),
            "'RTX 3080' is not a known GPU; the nearest is RTX-3080-Ti, which has 11.6 GiB. "
            "Name that one, and add --capacity if your GPU's memory differs");
}

TEST(GpuNames, PresetsComeInOrderOfUsableMemory) {
  EXPECT_TRUE(std::ranges::is_sorted(
      gpu_presets(), {}, [](const GpuPreset& gpu) { return gpu.total_mib - gpu.context_mib; }));
}

}  // namespace
}  // namespace memgauge::simulate
