#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sensors/nvml.hpp"

namespace memgauge::supervisor {

/// Named by its executable and its script: the rest of a command line may hold secrets.
struct MemoryUser {
  std::int64_t pid = 0;
  std::string name;
  std::optional<std::uint64_t> bytes;
};

/// A GPU, the host's memory, a cgroup or /dev/shm.
struct MemoryPool {
  std::string label;
  std::string detail;
  std::uint64_t used = 0;
  std::uint64_t total = 0;
  /// The largest first.
  std::vector<MemoryUser> users;
};

/// What can be seen of a process from outside.
struct ProcessSight {
  std::string name;
  /// Empty unless it is a Python that runs a script or a module: "train.py", "-m package".
  std::string script;
  /// The folder that it, or else one of its descendants, is recording in.
  std::optional<std::filesystem::path> recording;
  /// On each GPU, and on the host. The users are the process and its descendants.
  std::vector<MemoryPool> pools;
  std::optional<std::uint64_t> peak_resident;
};

/// What `top` shows of a machine.
class MachineView {
 public:
  MachineView();

  [[nodiscard]] std::vector<MemoryPool> pools() const { return pools_of(nullptr); }
  /// Why there is no NVIDIA GPU among the pools, or empty.
  [[nodiscard]] std::string why_no_gpu() const { return nvml_.list().reason; }
  /// The folders that processes which we may inspect are recording in, the newest first.
  [[nodiscard]] std::vector<std::filesystem::path> running_jobs() const;

  /// Nothing if there is no such process, or it has ended.
  [[nodiscard]] std::optional<ProcessSight> look_at(std::int64_t pid) const;

 private:
  /// With `only`, of those processes.
  [[nodiscard]] std::vector<MemoryPool> pools_of(const std::vector<std::int64_t>* only) const;
  void add_gpus(std::vector<MemoryPool>& pools, const std::vector<std::int64_t>* only) const;
  [[nodiscard]] std::vector<std::filesystem::path> folders_written_by(std::int64_t pid) const;
  [[nodiscard]] std::string script_of(std::int64_t pid) const;
  [[nodiscard]] MemoryUser user(std::int64_t pid, std::optional<std::uint64_t> bytes) const;

  std::filesystem::path root_;
  sensors::Nvml nvml_;
};

}  // namespace memgauge::supervisor
