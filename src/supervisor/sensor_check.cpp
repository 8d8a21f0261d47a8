#include "supervisor/sensor_check.hpp"

#include "model/size.hpp"
#include "sensors/cgroup.hpp"
#include "sensors/drm.hpp"
#include "sensors/nvml.hpp"
#include "sensors/process_memory.hpp"
#include "sensors/process_tree.hpp"

#include "system/system.hpp"

namespace memgauge::supervisor {
namespace {

std::string in_use(std::uint64_t used, std::uint64_t total) {
  return format_size(used) + " of " + format_size(total) + " in use";
}

template <class Value, class Describe>
SensorState state_of(const char* sensor, const sensors::Sensed<Value>& sensed, Describe describe) {
  return {sensed.value.has_value(), sensor, sensed.value ? describe(*sensed.value) : sensed.reason};
}

void survey_gpus(std::vector<SensorState>& states) {
  const sensors::Nvml nvml;
  const auto [uuids, reason] = nvml.list();
  if (!uuids) states.push_back({false, "NVML", reason});
  for (const std::string& uuid : uuids.value_or(std::vector<std::string>{})) {
    states.push_back(
        state_of("NVML", nvml.read(uuid, system::process_id()), [&uuid](const auto& memory) {
          return uuid + ": " + in_use(saturating_sub(memory.total, memory.free), memory.total) +
                 (memory.unified ? ", shared with the host" : "");
        }));
  }
  for (const sensors::AmdCard& card : sensors::list_amd_cards("/sys/class/drm")) {
    states.push_back(
        {true, "amdgpu", card.pci_address + ": " + in_use(card.vram_used, card.vram_total)});
  }
}

}  // namespace

std::vector<SensorState> check_sensors() {
  std::vector<SensorState> states;
  states.push_back(state_of("Process tree", sensors::read_tree_pss("/proc", system::process_id()),
                            [](std::uint64_t) { return std::string("PSS can be read"); }));
  const auto shm = sensors::read_shared_memory("/dev/shm");
  states.push_back({shm.has_value(), "/dev/shm",
                    shm ? in_use(shm->total - shm->available, shm->total) : "there is none"});
  states.push_back(state_of("cgroup", sensors::read_cgroup_memory("/"), [](const auto& group) {
    return "version " + std::to_string(group.version) + ", " +
           (group.limit ? in_use(group.working_set, *group.limit) : "no limit");
  }));
  survey_gpus(states);
  return states;
}

}  // namespace memgauge::supervisor
