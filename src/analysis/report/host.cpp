#include "analysis/report/host.hpp"

#include "analysis/fact_reader.hpp"
#include "model/facts.hpp"

namespace memgauge::analysis {

HostReport describe_host(const History& history) {
  const FactReader machine(history, DeviceId::process);
  Reasons reasons = machine.with_prefix(fact::unknown_prefix);
  HostReport host;
  host.hostname = machine.text(fact::hostname).value_or("");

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
    return checked(field, device, FactReader(history, id_of(device)).number<std::uint64_t>(key),
                   usual_reason);
  };
  const auto latest = [&](std::string_view device) {
    const DeviceState& state = history.ledger.device(id_of(device));
    return state.used ? Figure(state.now.allocated) : std::nullopt;
  };
  host.recording = history.name;
  host.pss = latest(fact::pss_device);
  host.shm = latest(fact::shm_device);
  host.cgroup = latest(fact::cgroup_device);
  host.peak_pss = peak("peak_pss", fact::pss_device);
  host.peak_shm = peak("peak_shm", fact::shm_device);
  host.peak_cgroup = peak("peak_cgroup", fact::cgroup_device);
  host.shm_capacity = number("shm_capacity", fact::shm_device, fact::capacity, "it was not read");
  host.cgroup_limit = number("cgroup_limit", fact::cgroup_device, fact::capacity, "there is none");
  host.peak_memory = peak("peak_memory", fact::memory_device);
  host.memory_capacity =
      number("memory_capacity", fact::memory_device, fact::capacity, "it was not read");
  host.oom_kills =
      number("oom_kills", fact::cgroup_device, fact::oom_kills, "the kernel does not count them");
  return host;
}

}  // namespace memgauge::analysis
