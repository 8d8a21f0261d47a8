#include "recorder/recordings.hpp"

#include <algorithm>
#include <array>
#include <system_error>

#include "formats/recording/framing.hpp"
#include "formats/recording/run_folder.hpp"
#include "model/metadata.hpp"
#include "recorder/job.hpp"
#include "system/warning.hpp"

#include "system/system.hpp"

namespace memgauge::recorder {
namespace {

/// Short enough to meet a step's peak. Most polls find nothing to read.
constexpr std::chrono::milliseconds driver_interval{20};

}  // namespace

Recordings::Recordings(std::shared_ptr<EventStream> events, HostSampler& host,
                       std::shared_ptr<DriverReader> drivers)
    : events_(std::move(events)), host_(&host), drivers_(std::move(drivers)) {}

void Recordings::start(const std::filesystem::path& folder, bool with_machine) {
  host_->sample_now();
  Active started{
      Recorder::start(events_, folder, formats::recording_extension),
      with_machine ? std::make_shared<MachineRecorder>(folder, system::process_id()) : nullptr};
  host_->hold();
  std::unique_lock lock(*events_);
  active_.push_back(std::move(started));
  if (!has_gpu_) return;
  lock.unlock();
  watch_drivers();
}

void Recordings::join(const std::filesystem::path& folder) {
  try {
    start(folder);
  } catch (const std::system_error& error) {
    const std::string why = std::string("it could not start a thread: ") + error.what();
    system::warn_once("join", "this process runs unmonitored: " + why);
    formats::note_unmonitored(folder, host_name(), system::process_id(),
                              "process " + std::to_string(system::process_id()) + ": " + why);
  }
}

void Recordings::watch_drivers() {
  std::unique_lock lock(*events_);
  has_gpu_ = true;
  if (active_.empty() || driver_poller_) return;
  try {
    driver_poller_ = std::make_shared<Poller>("memgauge-driver", driver_interval,
                                              [drivers = drivers_] { drivers->record(); });
  } catch (const std::system_error&) {
    lock.unlock();
    system::warn_once("driver", "cannot start a thread; the GPU driver is not read");
  }
}

std::vector<Recordings::Active> Recordings::active() {
  const std::scoped_lock lock(*events_);
  return active_;
}

void Recordings::take_last_readings(const MetadataList& final_metadata) {
  host_->sample_now();
  std::unique_lock lock(*events_);
  const std::shared_ptr<Poller> poller = events_->is_frozen() ? nullptr : driver_poller_;
  const bool ran_out = std::ranges::any_of(
      std::array{metadata::exception_is_oom, metadata::exception_may_be_oom}, [&](auto key) {
        return events_->metadata(DeviceId::process, key) ||
               std::ranges::count(final_metadata, key, &MetadataList::value_type::first) > 0;
      });
  lock.unlock();
  if (!poller) return;
  drivers_->expire(ran_out);
  poller->poll_now();
}

void Recordings::stop(const std::filesystem::path& folder, const MetadataList& final_metadata) {
  take_last_readings(final_metadata);
  std::unique_lock lock(*events_);
  const auto at = std::ranges::find_if(
      active_, [&folder](const Active& each) { return each.recorder->folder() == folder; });
  if (at == active_.end()) return;
  const Active stopping = std::move(*at);
  active_.erase(at);
  if (active_.empty()) driver_poller_.reset();
  lock.unlock();
  host_->release();
  stopping.recorder->stop(final_metadata);
  if (stopping.machine) stopping.machine->stop();
}

void Recordings::stop_all(const MetadataList& final_metadata) {
  for (const Active& each : active()) stop(each.recorder->folder(), final_metadata);
}

std::optional<std::string> Recordings::flush() {
  std::optional<std::string> failure;
  for (const Active& each : active()) {
    host_->sample_now();
    if (auto problem = each.recorder->flush()) failure = std::move(problem);
  }
  return failure;
}

void Recordings::freeze() {
  take_last_readings();
  const std::scoped_lock lock(*events_);
  events_->freeze();
  driver_poller_.reset();
}

std::vector<std::filesystem::path> Recordings::abandon() {
  std::vector<std::filesystem::path> folders;
  for (const Active& each : active_) {
    each.recorder->abandon();
    folders.push_back(each.recorder->folder());
  }
  return folders;
}

}  // namespace memgauge::recorder
