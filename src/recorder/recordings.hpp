#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "recorder/driver_reader.hpp"
#include "recorder/host_sampler.hpp"
#include "recorder/machine_recorder.hpp"
#include "recorder/poller.hpp"
#include "recorder/recorder.hpp"

namespace memgauge::recorder {

using MetadataList = std::vector<std::pair<std::string, std::string>>;

/// The process's recordings, named by their folders, and the sensors that run only for them.
/// Thread-safe. Call without the event stream's lock.
class Recordings {
 public:
  Recordings(std::shared_ptr<EventStream> events, HostSampler& host,
             std::shared_ptr<DriverReader> drivers);

  /// The file appears in the background. `with_machine` is for a job that has no supervisor.
  void start(const std::filesystem::path& folder, bool with_machine = false);
  /// The same for a run that others began. If it cannot, it leaves a note there and warns.
  void join(const std::filesystem::path& folder);
  /// Does nothing if there is no such recording.
  void stop(const std::filesystem::path& folder, const MetadataList& final_metadata);
  void stop_all(const MetadataList& final_metadata);
  /// Returns what went wrong, if anything.
  std::optional<std::string> flush();

  /// The program has ended; what follows is the interpreter's teardown.
  void freeze();

  /// A GPU is in use, so recordings should read its driver from now on.
  void watch_drivers();

  /// Call in a forked child, with the event stream's lock held. Returns the folders.
  std::vector<std::filesystem::path> abandon();

 private:
  struct Active {
    std::shared_ptr<Recorder> recorder;
    std::shared_ptr<MachineRecorder> machine;
  };

  std::vector<Active> active();
  void take_last_readings(const MetadataList& final_metadata = {});

  std::shared_ptr<EventStream> events_;
  HostSampler* host_;
  std::shared_ptr<DriverReader> drivers_;
  // Guarded by the event stream's lock.
  std::vector<Active> active_;
  std::shared_ptr<Poller> driver_poller_;
  bool has_gpu_ = false;
};

}  // namespace memgauge::recorder
