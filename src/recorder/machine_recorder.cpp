#include "recorder/machine_recorder.hpp"

#include <string>
#include <system_error>

#include "formats/recording/run_folder.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"
#include "recorder/job.hpp"
#include "sensors/cgroup.hpp"
#include "sensors/process_memory.hpp"
#include "sensors/process_tree.hpp"
#include "system/gaps.hpp"
#include "system/system.hpp"
#include "system/warning.hpp"

namespace memgauge::recorder {
namespace {

using namespace std::chrono_literals;
using Figure = std::optional<std::uint64_t>;

/// A kill must find a recent reading. The tree's PSS costs far more, and changes slowly.
constexpr auto limits_interval = 250ms;
constexpr auto tree_interval = 500ms;

void note(EventStream& events, std::string_view device, std::string_view key, Figure number) {
  const std::scoped_lock lock(events);
  if (!number) return;
  events.set_metadata(events.catalog().intern_device(device), key, std::to_string(*number));
}

void record(EventStream& events, std::string_view device, Figure bytes, const std::string& reason) {
  const std::scoped_lock lock(events);
  const DeviceId id = events.catalog().intern_device(device);
  const DeviceState& before = events.ledger().device(id);
  if (bytes && (!before.used || before.now.allocated != *bytes)) {
    events.emit(event::Totals{id, {*bytes, 0}, {}});
  } else if (!bytes && !before.used) {
    events.set_metadata(DeviceId::process, std::string(metadata::unknown_prefix).append(device),
                        reason);
  }
}

void poll_limits(EventStream& events, const std::filesystem::path& root, Figure& first_kills) {
  const auto shm = sensors::read_shared_memory(root / "dev/shm");
  record(events, metadata::shm_device, shm ? Figure(shm->total - shm->available) : std::nullopt,
         "there is no /dev/shm");
  if (shm) note(events, metadata::shm_device, metadata::capacity, shm->total);

  const auto [cgroup, reason] = sensors::read_cgroup_memory(root);
  record(events, metadata::cgroup_device, cgroup ? Figure(cgroup->working_set) : std::nullopt,
         reason);
  if (cgroup) {
    note(events, metadata::cgroup_device, metadata::capacity, cgroup->limit);
    const std::optional<bool> together = cgroup->kills_together;
    const std::scoped_lock lock(events);
    events.set_metadata(DeviceId::process, metadata::kills_together,
                        !together   ? "unknown"
                        : *together ? "yes"
                                    : "no");
  }

  if (const auto memory = sensors::read_machine_memory(root / "proc")) {
    record(events, metadata::memory_device, saturating_sub(memory->total, memory->available), "");
    note(events, metadata::memory_device, metadata::capacity, memory->total);
  }

  const Figure kills =
      cgroup && cgroup->oom_kills ? cgroup->oom_kills : sensors::read_oom_kills(root / "proc");
  if (!kills) return;
  if (!first_kills) first_kills = kills;
  note(events, metadata::cgroup_device, metadata::oom_kills,
       saturating_sub(*kills, first_kills.value_or(0)));
}

}  // namespace

MachineRecorder::MachineRecorder(const std::filesystem::path& folder, std::int64_t top_process,
                                 const std::filesystem::path& root) {
  const std::filesystem::path limits =
      system::environment_value("MEMGAUGE_LIMITS_ROOT").value_or(root.string());
  const auto events = std::make_shared<EventStream>();
  events->set_metadata(DeviceId::process, metadata::hostname, host_name());
  try {
    recorder_ = Recorder::start(events, folder, formats::machine_extension);
    limits_ = std::make_unique<Poller>("memgauge-limits", limits_interval,
                                       [events, limits, first_kills = Figure()]() mutable {
                                         poll_limits(*events, limits, first_kills);
                                       });
    tree_ = std::make_unique<Poller>("memgauge-pss", tree_interval, [events, root, top_process] {
      const auto [pss, reason] = sensors::read_tree_pss(root / "proc", top_process);
      record(*events, metadata::pss_device, pss, reason);
    });
  } catch (const std::system_error&) {
    const char* const why = "cannot start a thread; the job's PSS and limits are not recorded";
    system::note_gap(why);
    system::warn_once("machine", why);
  }
}

void MachineRecorder::stop() {
  if (limits_) limits_->poll_now();
  limits_.reset();
  tree_.reset();
  if (recorder_) recorder_->stop({{std::string(metadata::ended), "stopped"}});
}

}  // namespace memgauge::recorder
