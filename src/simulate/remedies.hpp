#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "memgauge/report.hpp"
#include "simulate/peak_causes.hpp"

// The changes that `shrink` knows, and which of them a peak calls for. See docs/shrink.md.
namespace memgauge::simulate {

/// From the cheapest to the most costly.
enum class Remedy : std::uint8_t {
  no_grad,
  load_on_cpu,
  free_early,
  freeze,
  fused_optimizer,
  fused_attention,
  allocator_setting,
  chunked_loss,
  activation_checkpointing,
  micro_batch,
  autocast,
  optimizer_8bit,
  shard
};

/// By Remedy.
constexpr std::array<std::string_view, 13> remedy_names{"no_grad",
                                                        "load_on_cpu",
                                                        "free_early",
                                                        "freeze",
                                                        "fused_optimizer",
                                                        "fused_attention",
                                                        "allocator_setting",
                                                        "chunked_loss",
                                                        "activation_checkpointing",
                                                        "micro_batch",
                                                        "autocast",
                                                        "optimizer_8bit",
                                                        "shard"};

constexpr bool costs_nothing(Remedy remedy) { return remedy < Remedy::chunked_loss; }

/// The two cannot be made together, and the first takes the second's place.
constexpr bool replaces(Remedy first, Remedy second) {
  return (first == Remedy::optimizer_8bit && second == Remedy::fused_optimizer) ||
         (first == Remedy::shard && second == Remedy::optimizer_8bit);
}

/// What a run's fullest GPU held at its peak.
struct PeakContents {
  std::uint64_t allocated = 0;
  std::uint64_t reserved = 0;
  /// Empty if the tensors were not classified.
  std::optional<Categories> categories{};
  bool is_in_optimizer = false;
  std::vector<PeakCause> causes{};
};

PeakContents peak_contents(const Report& report, std::vector<PeakCause> causes);

/// Why the change would not lower that peak. Empty if it is worth a trial.
std::string_view why_not_try(Remedy remedy, const PeakContents& peak);

/// The first of `amounts`, such as numbers of GPUs, with which this change alone may bring the peak
/// under `capacity`. It only chooses where the trials begin.
std::optional<int> likely_amount(Remedy remedy, std::span<const int> amounts,
                                 const PeakContents& peak, std::uint64_t capacity);

}  // namespace memgauge::simulate
