#include "sensors/nvml.hpp"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <algorithm>
#include <array>
#include <utility>

#include "model/size.hpp"
#include "sensors/process_memory.hpp"

namespace memgauge::sensors {
namespace {

#define NVML(library, function, ...)                                   \
  (library).call_or<decltype(function)>(NVML_ERROR_FUNCTION_NOT_FOUND, \
                                        #function __VA_OPT__(, ) __VA_ARGS__)

std::string explain(nvmlReturn_t code) {
  switch (code) {
    case NVML_ERROR_NOT_SUPPORTED:
      return "NVML does not support this here, as under WSL";
    case NVML_ERROR_NO_PERMISSION:
      return "NVML refuses permission, as for a GPU that is split by MIG";
    case NVML_ERROR_NOT_FOUND:
      return "NVML does not find the device";
    case NVML_ERROR_INSUFFICIENT_SIZE:
      return "NVML's list of processes keeps growing";
    case NVML_ERROR_DRIVER_NOT_LOADED:
      return "the NVIDIA driver is not loaded";
    case NVML_ERROR_FUNCTION_NOT_FOUND:
      return "this NVML is too old to have the function";
    case NVML_ERROR_GPU_IS_LOST:
      return "the GPU has fallen off the bus";
    case NVML_ERROR_OPERATING_SYSTEM:
      return "the operating system blocks access to the GPU";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
      return "NVML's version differs from the driver's";
    default:
      return "NVML fails with code " + std::to_string(code);
  }
}

nvmlReturn_t find_device(const SharedLibrary& library, const std::string& uuid,
                         nvmlDevice_t& device) {
  if (uuid.starts_with("GPU-") || uuid.starts_with("MIG-")) {
    return NVML(library, nvmlDeviceGetHandleByUUID, uuid.c_str(), &device);
  }
  const nvmlReturn_t whole = find_device(library, "GPU-" + uuid, device);
  if (whole == NVML_SUCCESS) return whole;
  const nvmlReturn_t instance = find_device(library, "MIG-" + uuid, device);
  return instance == NVML_ERROR_NOT_FOUND ? whole : instance;
}

nvmlReturn_t read_totals(const SharedLibrary& library, nvmlDevice_t device, GpuMemory& memory) {
  nvmlMemory_v2_t newer{};
  newer.version = nvmlMemory_v2;
  nvmlReturn_t code = NVML(library, nvmlDeviceGetMemoryInfo_v2, device, &newer);
  memory.total = saturating_sub(newer.total, newer.reserved);
  memory.free = newer.free;
  if (code != NVML_ERROR_FUNCTION_NOT_FOUND && code != NVML_ERROR_ARGUMENT_VERSION_MISMATCH) {
    return code;
  }
  nvmlMemory_t older{};
  code = NVML(library, nvmlDeviceGetMemoryInfo, device, &older);
  memory.total = older.total;
  memory.free = older.free;
  return code;
}

/// Never the _v3 call, whose entries changed size without a new name.
template <class Info>
nvmlReturn_t list_processes(const SharedLibrary& library, const char* symbol, nvmlDevice_t device,
                            std::vector<std::pair<std::int64_t, std::uint64_t>>& processes) {
  constexpr unsigned most_processes = 1U << 16U;
  std::vector<Info> infos;
  unsigned count = 0;
  nvmlReturn_t code = NVML_ERROR_INSUFFICIENT_SIZE;
  for (int attempt = 0; attempt < 4 && code == NVML_ERROR_INSUFFICIENT_SIZE; ++attempt) {
    count = std::min(count, most_processes) + 16;  // More may start between two calls.
    infos.resize(count);
    code = library.call_or<nvmlReturn_t(nvmlDevice_t, unsigned*, Info*)>(
        NVML_ERROR_FUNCTION_NOT_FOUND, symbol, device, &count, infos.data());
  }
  infos.resize(code == NVML_SUCCESS ? std::min<std::size_t>(count, infos.size()) : 0);
  for (const Info& info : infos) processes.emplace_back(info.pid, info.usedGpuMemory);
  return code;
}

nvmlReturn_t list_users(const SharedLibrary& library, nvmlDevice_t device,
                        std::vector<std::pair<std::int64_t, std::uint64_t>>& processes) {
  const nvmlReturn_t code = list_processes<nvmlProcessInfo_v2_t>(
      library, "nvmlDeviceGetComputeRunningProcesses_v2", device, processes);
  if (code != NVML_ERROR_FUNCTION_NOT_FOUND) return code;
  return list_processes<nvmlProcessInfo_v1_t>(library, "nvmlDeviceGetComputeRunningProcesses",
                                              device, processes);
}

bool is_figure(std::uint64_t bytes) { return bytes != UINT64_MAX && bytes != 0; }

Sensed<std::uint64_t> read_own(const SharedLibrary& library, nvmlDevice_t device,
                               std::int64_t pid) {
  std::vector<std::pair<std::int64_t, std::uint64_t>> processes;
  const nvmlReturn_t code = list_users(library, device, processes);
  if (code != NVML_SUCCESS) return Unknown{explain(code)};
  for (const auto& [listed_pid, bytes] : processes) {
    if (listed_pid != pid) continue;
    if (!is_figure(bytes)) return Unknown{"NVML has no figure for this process"};
    return bytes;
  }
  return Unknown{"NVML does not list this process, as in a container with its own process ids"};
}

}  // namespace

Nvml::Nvml(const std::string& library, std::filesystem::path proc)
    : library_(SharedLibrary::load(library)), proc_(std::move(proc)) {
  if (!library_) {
    failure_ = library + " cannot be loaded";
  } else if (const nvmlReturn_t code = NVML(library_, nvmlInit_v2); code != NVML_SUCCESS) {
    failure_ = explain(code);
  }
}

Nvml::~Nvml() {
  if (failure_.empty()) NVML(library_, nvmlShutdown);
}

Sensed<std::vector<std::string>> Nvml::list() const {
  if (!failure_.empty()) return Unknown{failure_};
  unsigned count = 0;
  const nvmlReturn_t code = NVML(library_, nvmlDeviceGetCount_v2, &count);
  if (code != NVML_SUCCESS) return Unknown{explain(code)};
  std::vector<std::string> uuids;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> uuid{};
    if (NVML(library_, nvmlDeviceGetHandleByIndex_v2, index, &device) == NVML_SUCCESS &&
        NVML(library_, nvmlDeviceGetUUID, device, uuid.data(), unsigned{uuid.size()}) ==
            NVML_SUCCESS) {
      uuids.emplace_back(uuid.data());
    }
  }
  return uuids;
}

// The handle is looked up each time, because a MIG instance's goes stale.
Sensed<GpuMemory> Nvml::read(const std::string& uuid, std::optional<std::int64_t> pid) const {
  if (!failure_.empty()) return Unknown{failure_};
  nvmlDevice_t device = nullptr;
  nvmlReturn_t code = find_device(library_, uuid, device);
  if (code != NVML_SUCCESS) return Unknown{explain(code)};

  GpuMemory memory;
  code = read_totals(library_, device, memory);
  if (code == NVML_ERROR_NOT_SUPPORTED || (code == NVML_SUCCESS && memory.total == 0)) {
    const auto host = read_machine_memory(proc_);
    if (!host) return Unknown{"the GPU shares the host's memory, which cannot be read"};
    memory = {.total = host->total, .free = host->available, .unified = true};
  } else if (code != NVML_SUCCESS) {
    return Unknown{explain(code)};
  }
  if (pid) memory.own = read_own(library_, device, *pid);
  return memory;
}

GpuProcesses Nvml::list_processes(const std::string& uuid) const {
  GpuProcesses listing;
  nvmlDevice_t device = nullptr;
  if (!failure_.empty() || find_device(library_, uuid, device) != NVML_SUCCESS) return listing;
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE + 1> name{};
  NVML(library_, nvmlDeviceGetName, device, name.data(), unsigned{name.size() - 1});
  listing.name = name.data();
  std::vector<std::pair<std::int64_t, std::uint64_t>> processes;
  list_users(library_, device, processes);
  for (const auto& [pid, bytes] : processes) {
    listing.processes.emplace_back(pid, is_figure(bytes) ? std::optional(bytes) : std::nullopt);
  }
  return listing;
}

}  // namespace memgauge::sensors
