#include "sensors/portable.hpp"

#include <atomic>

#include "sensors/cgroup.hpp"
#include "sensors/cuda_driver.hpp"
#include "sensors/drm.hpp"
#include "sensors/heap.hpp"
#include "sensors/kernel_text.hpp"
#include "sensors/nvml.hpp"
#include "sensors/process_tree.hpp"

namespace memgauge::sensors {
namespace {

namespace fs = std::filesystem;

// No lock, which a fork could leave held.
std::atomic<std::uint64_t> resident, highest, total, available;

Unknown absent() { return {"the portable build has no such sensor"}; }

}  // namespace

void offer_memory(ResidentMemory process, MachineMemory machine) {
  highest = process.highest;
  resident = process.now;
  available = machine.available;
  total = machine.total;
}

std::optional<ResidentMemory> read_resident_memory(const fs::path& /*process*/) {
  const std::uint64_t now = resident;
  if (now == 0) return std::nullopt;
  return ResidentMemory{now, std::max(now, highest.load()), std::nullopt};
}

std::optional<MachineMemory> read_machine_memory(const fs::path& /*proc*/) {
  return total == 0 ? std::nullopt : std::optional(MachineMemory{total, available});
}

std::uint64_t count_page_faults() { return resident; }
std::optional<std::uint64_t> read_unshared_memory(const fs::path& /*process*/) { return {}; }
std::optional<std::uint64_t> read_mapped_memory(const fs::path& /*process*/) { return {}; }
std::optional<std::uint64_t> read_oom_kills(const fs::path& /*proc*/) { return {}; }
std::optional<MachineMemory> read_shared_memory(const fs::path& /*mount*/) { return {}; }
std::optional<std::uint64_t> read_malloc_free() { return {}; }
Sensed<CgroupMemory> read_cgroup_memory(const fs::path& /*root*/) { return absent(); }

std::optional<std::string> read_text(const fs::path& /*file*/, std::size_t /*most*/) { return {}; }
std::vector<std::string> list_folder(const fs::path& /*folder*/) { return {}; }
std::vector<std::int64_t> list_processes(const fs::path& /*proc*/) { return {}; }
std::vector<std::int64_t> list_process_tree(const fs::path& /*proc*/, std::int64_t /*root*/) {
  return {};
}
Sensed<std::uint64_t> read_tree_pss(const fs::path& /*proc*/, std::int64_t /*root*/) {
  return absent();
}

std::vector<CudaDevice> list_cuda_devices() { return {}; }
std::optional<std::uint64_t> read_cuda_free(int /*index*/) { return {}; }
bool lacks_cuda_context(int /*index*/) { return false; }
std::vector<AmdCard> list_amd_cards(const fs::path& /*drm_folder*/) { return {}; }

Sensed<GpuMemory> read_drm_memory(
    const fs::path& /*root*/, std::int64_t /*pid*/,
    // NOLINTNEXTLINE(performance-unnecessary-value-param): as declared.
    std::optional<std::string> /*pci_address*/, std::optional<std::uint64_t> /*capacity*/) {
  return absent();
}

Nvml::Nvml(const std::string& /*library*/, fs::path proc)
    : proc_(std::move(proc)), failure_(absent().reason) {}
Nvml::~Nvml() = default;  // NOLINT(performance-trivially-destructible)
Sensed<std::vector<std::string>> Nvml::list() const { return Unknown{failure_}; }
Sensed<GpuMemory> Nvml::read(const std::string& /*uuid*/,
                             std::optional<std::int64_t> /*pid*/) const {
  return Unknown{failure_};
}
GpuProcesses Nvml::list_processes(const std::string& /*uuid*/) const { return {}; }

}  // namespace memgauge::sensors
