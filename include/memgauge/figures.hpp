#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

// Live figures, in bytes.
namespace memgauge {

/// One device over one stage. All are absolute, not differences.
struct StageFigures {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t peak = 0;
  /// Empty for "cpu" and "host", which have no cache.
  std::optional<std::uint64_t> peak_reserved;
  std::uint64_t peak_active = 0;
};

/// By device: "cuda:0", "cpu" for CPU tensors, "host" for the process's RSS.
using StageResult = std::map<std::string, StageFigures>;

/// A device at one moment.
struct Reading {
  std::uint64_t allocated = 0;
  std::optional<std::uint64_t> reserved;
  /// Allocated, or freed but still used by another stream.
  std::uint64_t active = 0;
  std::optional<std::uint64_t> total;
  /// Since the process began.
  std::uint64_t retries = 0;
  std::uint64_t ooms = 0;
};

}  // namespace memgauge
