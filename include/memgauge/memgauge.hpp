#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "memgauge/error.hpp"
#include "memgauge/figures.hpp"
#include "memgauge/report.hpp"

namespace memgauge {

/// Hooks the PyTorch in this process. Everything below does so too, but only sees what is
/// allocated afterwards, so call this before the first tensor. False if PyTorch is not loaded.
bool attach();

/// Measures from construction until `end` or destruction. Stages nest by thread, and may overlap.
class Stage {
 public:
  explicit Stage(std::string_view name);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  void end();

  /// So far, or once ended, in all.
  [[nodiscard]] StageResult result() const;

  /// Zeros for a device that was not used. Throws Error if it names none, as `read` does.
  StageFigures operator[](const std::string& device) const;

 private:
  std::uint64_t id_;
  std::optional<StageResult> result_;
};

/// "cuda:0", "cpu" for CPU tensors, or "host" for the process's RSS.
Reading read(std::string_view device);

/// The bytes that the driver or the kernel could still give. Creates no CUDA context.
std::optional<std::uint64_t> read_free(std::string_view device);

/// Marks the end of a training step.
void step();

/// Records this process and its forks into a folder until `stop` or destruction.
class Recording {
 public:
  /// Throws Error if the folder cannot be written or holds another job.
  explicit Recording(const std::filesystem::path& folder);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  void stop();

 private:
  std::optional<std::filesystem::path> folder_;
};

/// `run` is a run's folder or one of its recordings. Throws Error.
Report load(const std::filesystem::path& run);

std::string to_json(const Report& report);

}  // namespace memgauge
