// NVML. PyTorch asserts that it works whenever the library can be loaded.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "preload/virtual_gpu/attributes.hpp"
#include "preload/virtual_gpu/device_list.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

/// Stands for all the other processes on the device.
constexpr unsigned other_pid = 4'194'303;

Device snapshot_of(nvmlDevice_t device) { return Machine()->devices.at(address_of(device) - 1); }

nvmlReturn_t copy_text(const std::string& text, char* out, unsigned length) {
  if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  out[text.copy(out, text.size())] = '\0';
  return NVML_SUCCESS;
}

template <class Info>
nvmlReturn_t list_processes(nvmlDevice_t device, unsigned* count, Info* infos) {
  std::vector<Info> processes;
  const auto add = [&processes](unsigned pid, std::uint64_t bytes) {
    Info& info = processes.emplace_back();
    info.pid = pid;
    info.usedGpuMemory = bytes;
  };
  const Device found = snapshot_of(device);
  if (found.has_context) add(static_cast<unsigned>(::getpid()), found.used());
  if (settings().other_processes > 0) add(other_pid, settings().other_processes);
  const bool fits = processes.size() <= *count;
  *count = static_cast<unsigned>(processes.size());
  if (!fits) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::ranges::copy(processes, infos);
  return NVML_SUCCESS;
}

}  // namespace

VIRTUAL_API nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* cudaDriverVersion) {
  *cudaDriverVersion = driver_version;
  return NVML_SUCCESS;
}

VIRTUAL_API nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  return copy_text("999.0", version, length);
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* deviceCount) {
  *deviceCount = static_cast<unsigned>(DeviceList().uuids.size());
  return NVML_SUCCESS;
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  if (index >= DeviceList().uuids.size()) return NVML_ERROR_INVALID_ARGUMENT;
  *device = handle_from<nvmlDevice_t>(index + 1);
  return NVML_SUCCESS;
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  const DeviceList list;
  for (unsigned index = 0; index < list.uuids.size(); ++index) {
    if (list.uuids[index] == uuid || own_uuid(index) == uuid) {
      return nvmlDeviceGetHandleByIndex_v2(index, device);
    }
  }
  return NVML_ERROR_NOT_FOUND;
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* pciBusId,
                                                          nvmlDevice_t* device) {
  const std::string address = pciBusId;
  const auto bus = std::strtoul(address.substr(address.find(':') + 1).c_str(), nullptr, 16);
  return nvmlDeviceGetHandleByIndex_v2(static_cast<unsigned>(bus - 1), device);
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  const DeviceList list;
  const std::size_t index = address_of(device) - 1;
  return copy_text(index < list.uuids.size() ? list.uuids[index] : own_uuid(index), uuid, length);
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t /*device*/, char* name, unsigned length) {
  return copy_text(settings().name, name, length);
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  const std::uint64_t free = snapshot_of(device).free();
  *memory = {settings().total, free, settings().total - free};
  return NVML_SUCCESS;
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  const std::uint64_t free = snapshot_of(device).free();
  *memory = {memory->version, settings().total, 0, free, settings().total - free};
  return NVML_SUCCESS;
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device,
                                                              unsigned* infoCount,
                                                              nvmlProcessInfo_v1_t* infos) {
  return list_processes(device, infoCount, infos);
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device,
                                                                 unsigned* infoCount,
                                                                 nvmlProcessInfo_v2_t* infos) {
  return list_processes(device, infoCount, infos);
}

VIRTUAL_API nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device,
                                                                 unsigned* infoCount,
                                                                 nvmlProcessInfo_t* infos) {
  return list_processes(device, infoCount, infos);
}
