#include "simulate/remedies.hpp"

#include <algorithm>
#include <utility>

#include "model/fraction.hpp"
#include "model/size.hpp"
#include "simulate/fit.hpp"

namespace memgauge::simulate {
namespace {

// Of the peak: what a change must be able to act on, to be worth a trial.
constexpr Fraction least_cache_share{3, 100};
constexpr Fraction least_operation_share{1, 20};
constexpr Fraction least_state_share{1, 20};
constexpr Fraction least_activation_share{1, 20};
constexpr Fraction least_model_share{1, 4};

std::uint64_t bytes_of(const PeakContents& peak, Cause cause) {
  std::uint64_t most = 0;
  for (const PeakCause& each : peak.causes) {
    if (each.cause == cause) most = std::max(most, each.bytes);
  }
  return most;
}

/// The part of the peak that the change acts on. All of it, if that is not known.
std::uint64_t bytes_in_reach(Remedy remedy, const PeakContents& peak) {
  if (!peak.categories) return peak.allocated;
  const Categories& parts = *peak.categories;
  if (remedy == Remedy::optimizer_8bit) return parts.optimizer;
  if (remedy == Remedy::shard) return parts.parameters + parts.gradients + parts.optimizer;
  if (remedy == Remedy::activation_checkpointing) return parts.activations;
  return parts.activations + (peak.is_in_optimizer ? 0 : parts.temporaries);
}

}  // namespace

PeakContents peak_contents(const Report& report, std::vector<PeakCause> causes) {
  const DeviceReport* const device = fullest_device(report).second;
  if (device == nullptr) return {};
  return {device->peak_allocated, device->peak_reserved.value_or(device->peak_allocated),
          device->at_peak.categories,
          device->at_peak.place.stage.value_or("").ends_with("optimizer"), std::move(causes)};
}

std::string_view why_not_try(Remedy remedy, const PeakContents& peak) {
  const auto unless = [&peak](std::uint64_t bytes, Fraction share, std::string_view why) {
    return bytes >= share.of(peak.allocated) ? "" : why;
  };
  const std::uint64_t in_reach = bytes_in_reach(remedy, peak);
  switch (remedy) {
    case Remedy::no_grad:
    case Remedy::load_on_cpu:
    case Remedy::free_early:
    case Remedy::freeze:
      return "";  // These are offered only where their waste was seen.
    case Remedy::fused_optimizer:
      return peak.is_in_optimizer ? "" : "the peak is not in the optimizer's step";
    case Remedy::fused_attention:
      return unless(bytes_of(peak, Cause::attention_matrix), least_operation_share,
                    "attention matrices are a small part of the peak");
    case Remedy::allocator_setting:
      return unless(saturating_sub(peak.reserved, peak.allocated), least_cache_share,
                    "little is reserved beyond the tensors");
    case Remedy::chunked_loss:
      return unless(bytes_of(peak, Cause::logits), least_operation_share,
                    "the logits are a small part of the peak");
    case Remedy::activation_checkpointing:
    case Remedy::micro_batch:
    case Remedy::autocast:
      return unless(in_reach, least_activation_share, "activations are a small part of the peak");
    case Remedy::optimizer_8bit:
      return unless(in_reach, least_state_share,
                    "the optimizer's state is a small part of the peak");
    case Remedy::shard:
      return unless(in_reach, least_model_share, "the model is a small part of the peak");
  }
  return "";
}

std::optional<int> likely_amount(Remedy remedy, std::span<const int> amounts,
                                 const PeakContents& peak, std::uint64_t capacity) {
  const std::uint64_t divided = std::min(bytes_in_reach(remedy, peak), peak.allocated);
  const std::uint64_t rest =
      peak.allocated - divided + least_cache_share.of(peak.allocated - divided);
  const auto found = std::ranges::find_if(amounts, [=](int amount) {
    return rest + (divided / static_cast<std::uint64_t>(amount)) <= capacity;
  });
  return found == amounts.end() ? std::nullopt : std::optional(*found);
}

}  // namespace memgauge::simulate
