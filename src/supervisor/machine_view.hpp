#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sensors/nvml.hpp"

namespace memgauge::supervisor {

/// Named by its executable alone: a command line may hold secrets.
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

/// What `top` shows of a machine.
class MachineView {
 public:
  MachineView();

  [[nodiscard]] std::vector<MemoryPool> pools() const;
  /// Why there is no NVIDIA GPU among the pools, or empty.
  [[nodiscard]] std::string why_no_gpu() const { return nvml_.list().reason; }
  /// The folders that processes which we may inspect are recording in, the newest first.
  [[nodiscard]] std::vector<std::filesystem::path> running_jobs() const;

 private:
  void add_gpus(std::vector<MemoryPool>& pools) const;
  [[nodiscard]] MemoryUser user(std::int64_t pid, std::optional<std::uint64_t> bytes) const;

  std::filesystem::path root_;
  sensors::Nvml nvml_;
};

}  // namespace memgauge::supervisor
