#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Retries cost time only if they are both many and frequent. Others are a note.
constexpr std::uint64_t many_retries = 10;
constexpr Fraction many_retries_per_step{1, 20};

}  // namespace

std::optional<Finding> find_alloc_retries(ProcessView& view, DeviceId id) {
  const DeviceState& device = view.device(id);
  const std::uint64_t retries = saturating_sub(device.retries, device.ooms);  // Each has its own.
  if (retries == 0) return std::nullopt;
  const std::uint64_t steps = view.state().steps;
  const bool recurs = retries >= many_retries && retries >= many_retries_per_step.of(steps);
  Finding finding =
      view.new_finding(Kind::alloc_retries, recurs ? Severity::warning : Severity::note, id);
  finding.summary = finding.device + " filled up " + how_often(retries) +
                    ", and PyTorch had to empty its cache and try again";
  const std::string settings = view.metadata().text(metadata::allocator_settings).value_or("");
  finding.advice = settings.find("expandable_segments:True") == std::string::npos
                       ? "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
                       : "use a slightly smaller batch";
  std::string cost = counted(device.segments_added, "cudaMalloc call");
  if (device.driver_microseconds > 0 && !view.metadata().has(metadata::is_virtual)) {
    cost += ", with " + format_duration(device.driver_microseconds) + " in the driver";
  }
  finding.evidence.push_back({"Cost", cost + "; each retry waits for the GPU to finish its work"});
  finding.where = view.line_of(device.peak_moment.site);
  finding.evidence.push_back({"Fullest", format_size(device.peak.allocated), finding.where});
  return finding;
}

}  // namespace memgauge::analysis
