#include "analysis/findings/findings.hpp"
#include "model/facts.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// A context and the usual libraries take up to this much of a real GPU, and nobody can help it.
constexpr std::uint64_t usual_context = gib;

constexpr const char* find_the_library =
    "find the library that allocates for itself (NCCL, CuPy, an inference engine) and cap it";

Finding blame_library_request(Inquest& inquest, const Death& death) {
  Finding finding = new_verdict(inquest, death, Kind::outside_allocator);
  finding.summary = "the request that failed did not come from PyTorch's allocator";
  finding.advice = "leave more of the GPU free: use a smaller batch, or another GPU";
  if (death.cached() > death.request.reserved / 4) {
    finding.summary += ", whose cache held " + format_size(death.cached());
    finding.advice =
        "call torch.cuda.empty_cache() just before, or cap the cache with "
        "torch.cuda.set_per_process_memory_fraction()";
  }
  return finding;
}

}  // namespace

std::optional<Finding> blame_outsiders(Inquest& inquest, const Death& death) {
  if (death.failure == nullptr) {
    // Without hooks, PyTorch's own failure is seen only as its exception.
    const bool is_torchs = inquest.facts().text(fact::exception) == "OutOfMemoryError";
    if (is_torchs && is_accelerator(death.device)) return std::nullopt;
    return blame_library_request(inquest, death);
  }
  const FailedRequest& request = death.request;
  if (death.room < request.reserved + request.device_free.value_or(0)) return std::nullopt;
  const std::uint64_t outside = request.outside.value_or(0);
  const std::uint64_t others = request.other_processes.value_or(0);
  const std::uint64_t allowance = inquest.facts().has(fact::is_virtual) ? 0 : usual_context;
  const std::uint64_t avoidable = others + saturating_sub(outside - others, allowance);
  if (avoidable < (death.room + outside) / 8 || avoidable < death.shortfall()) return std::nullopt;

  Finding finding = new_verdict(inquest, death, Kind::outside_allocator);
  const std::string of_device = " of " + finding.device;
  if (others > outside / 2) {
    finding.summary = "other processes held " + format_size(others) + of_device;
    finding.advice = "stop them (nvidia-smi lists them), or pick a GPU with CUDA_VISIBLE_DEVICES";
  } else if (request.context) {
    finding.summary = "this process held " + format_size(*request.context) + of_device +
                      " outside PyTorch's allocator";
    finding.advice = find_the_library;
  } else {
    finding.summary = format_size(outside) + of_device + " was taken outside PyTorch's allocator";
    finding.advice =
        std::string("look for other processes with nvidia-smi, or ") + find_the_library;
  }
  return finding;
}

}  // namespace memgauge::analysis
