#include "recorder/machine_recorder.hpp"

#include <string>
#include <system_error>

#include "formats/recording/run_folder.hpp"
#include "model/facts.hpp"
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

void note(Journal& journal, std::string_view device, std::string_view key, Figure number) {
  const auto lock = journal.lock();
  if (!number) return;
  journal.set_fact(journal.catalog().intern_device(device), key, std::to_string(*number));
}

void record(Journal& journal, std::string_view device, Figure bytes, const std::string& reason) {
  const auto lock = journal.lock();
  const DeviceId id = journal.catalog().intern_device(device);
  const DeviceState& before = journal.ledger().device(id);
  if (bytes && (!before.used || before.now.allocated != *bytes)) {
    journal.emit(event::Totals{id, {*bytes, 0}, {}});
  } else if (!bytes && !before.used) {
    journal.set_fact(DeviceId::process, std::string(fact::unknown_prefix).append(device), reason);
  }
}

void poll_limits(Journal& journal, const std::filesystem::path& root, Figure& first_kills) {
  const auto shm = sensors::read_shared_memory(root / "dev/shm");
  record(journal, fact::shm_device, shm ? Figure(shm->total - shm->available) : std::nullopt,
         "there is no /dev/shm");
  if (shm) note(journal, fact::shm_device, fact::capacity, shm->total);

  const auto [cgroup, reason] = sensors::read_cgroup_memory(root);
  record(journal, fact::cgroup_device, cgroup ? Figure(cgroup->working_set) : std::nullopt, reason);
  if (cgroup) {
    note(journal, fact::cgroup_device, fact::capacity, cgroup->limit);
    const std::optional<bool> together = cgroup->kills_together;
    const auto lock = journal.lock();
    journal.set_fact(DeviceId::process, fact::kills_together,
                     !together   ? "unknown"
                     : *together ? "yes"
                                 : "no");
  }

  if (const auto memory = sensors::read_machine_memory(root / "proc")) {
    record(journal, fact::memory_device, saturating_sub(memory->total, memory->available), "");
    note(journal, fact::memory_device, fact::capacity, memory->total);
  }

  const Figure kills =
      cgroup && cgroup->oom_kills ? cgroup->oom_kills : sensors::read_oom_kills(root / "proc");
  if (!kills) return;
  if (!first_kills) first_kills = kills;
  note(journal, fact::cgroup_device, fact::oom_kills,
       saturating_sub(*kills, first_kills.value_or(0)));
}

}  // namespace

MachineRecorder::MachineRecorder(const std::filesystem::path& folder, std::int64_t top_process,
                                 const std::filesystem::path& root) {
  const std::filesystem::path limits =
      system::environment_value("MEMGAUGE_LIMITS_ROOT").value_or(root.string());
  const auto journal = std::make_shared<Journal>();
  journal->set_fact(DeviceId::process, fact::hostname, host_name());
  try {
    recorder_ = Recorder::start(journal, folder, formats::machine_extension);
    limits_ = std::make_unique<Poller>("memgauge-limits", 250ms,
                                       [journal, limits, first_kills = Figure()]() mutable {
                                         poll_limits(*journal, limits, first_kills);
                                       });
    tree_ = std::make_unique<Poller>("memgauge-pss", 500ms, [journal, root, top_process] {
      const auto [pss, reason] = sensors::read_tree_pss(root / "proc", top_process);
      record(*journal, fact::pss_device, pss, reason);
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
  if (recorder_) recorder_->stop({{std::string(fact::ended), "stopped"}});
}

}  // namespace memgauge::recorder
