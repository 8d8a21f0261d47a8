#include "analysis/report/host.hpp"

#include "analysis/metadata_reader.hpp"
#include "model/metadata.hpp"

namespace memgauge::analysis {

HostReport describe_host(const History& history) {
  const MetadataReader machine(history, DeviceId::process);
  Reasons reasons = machine.with_prefix(metadata::unknown_prefix);
  HostReport host;
  host.hostname = machine.text(metadata::hostname).value_or("");

  using Figure = std::optional<std::uint64_t>;
  const auto checked = [&](const char* field, std::string_view device, Figure figure,
                           const char* usual_reason) {
    const std::string& reason = reasons[std::string(device)];
    if (!figure) host.unknown[field] = reason.empty() ? usual_reason : reason;
    return figure;
  };
  const auto id_of = [&](std::string_view device) {
    return history.catalog.find_device(device).value_or(DeviceId::process);
  };
  const auto peak = [&](const char* field, std::string_view device) {
    const DeviceState& state = history.ledger.device(id_of(device));
    return checked(field, device, state.used ? Figure(state.peak.allocated) : std::nullopt,
                   "the job ended before it was read");
  };
  const auto number = [&](const char* field, std::string_view device, std::string_view key,
                          const char* usual_reason) {
    return checked(field, device, MetadataReader(history, id_of(device)).number<std::uint64_t>(key),
                   usual_reason);
  };
  const auto latest = [&](std::string_view device) {
    const DeviceState& state = history.ledger.device(id_of(device));
    return state.used ? Figure(state.now.allocated) : std::nullopt;
  };
  host.recording = history.name;
  host.pss = latest(metadata::pss_device);
  host.shm = latest(metadata::shm_device);
  host.cgroup = latest(metadata::cgroup_device);
  host.peak_pss = peak("peak_pss", metadata::pss_device);
  host.peak_shm = peak("peak_shm", metadata::shm_device);
  host.peak_cgroup = peak("peak_cgroup", metadata::cgroup_device);
  host.shm_capacity =
      number("shm_capacity", metadata::shm_device, metadata::capacity, "it was not read");
  host.cgroup_limit =
      number("cgroup_limit", metadata::cgroup_device, metadata::capacity, "there is none");
  host.peak_memory = peak("peak_memory", metadata::memory_device);
  host.memory_capacity =
      number("memory_capacity", metadata::memory_device, metadata::capacity, "it was not read");
  host.oom_kills = number("oom_kills", metadata::cgroup_device, metadata::oom_kills,
                          "the kernel does not count them");
  return host;
}

}  // namespace memgauge::analysis
