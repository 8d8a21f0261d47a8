#include <algorithm>

#include "analysis/findings/findings.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// A context and the usual libraries take up to this much of a real GPU, and nobody can help it.
constexpr std::uint64_t usual_context = gib;
/// Of the reserved bytes. Less would hardly help the library.
constexpr Fraction cache_worth_releasing{1, 4};
/// Of the GPU. Where the request's size is not known, it takes more to be sure that it would have
/// fitted.
constexpr Fraction least_outside_share{1, 8};
constexpr Fraction least_outside_share_unseen{1, 2};

constexpr const char* find_the_library =
    "find the library that allocates for itself (NCCL, CuPy, an inference engine) and cap it";

Finding diagnose_library_request(ProcessView& view, const FatalOom& oom) {
  Finding finding = new_verdict(view, oom, Kind::outside_allocator);
  finding.summary = "the allocation that failed was CUDA's or a library's, not PyTorch's";
  finding.advice = "leave more of the GPU free: use a smaller batch, or another GPU";
  if (!view.metadata().has(metadata::exception_is_oom)) {
    finding.summary = "a CUDA library failed, probably because " + finding.device + " was full";
  }
  if (oom.request.reserved == 0) {
    finding.summary = "the GPU was full before PyTorch had put anything on it";
    finding.advice =
        std::string("look for other processes with nvidia-smi, or ") + find_the_library;
  } else if (oom.cached() > cache_worth_releasing.of(oom.request.reserved)) {
    finding.summary += "; PyTorch's cache held " + format_size(oom.cached());
    finding.advice =
        "call torch.cuda.empty_cache() just before, or cap the cache with "
        "torch.cuda.set_per_process_memory_fraction()";
  }
  return finding;
}

bool is_caused_by_outside_memory(const ProcessView& view, const FatalOom& oom) {
  const FailedRequest& request = oom.request;
  if (oom.usable_capacity < request.reserved + request.device_free.value_or(0)) return false;
  const std::uint64_t outside = request.outside.value_or(0);
  const std::uint64_t others = request.other_processes.value_or(0);
  const std::uint64_t allowance = view.metadata().has(metadata::is_virtual) ? 0 : usual_context;
  const std::uint64_t avoidable = others + saturating_sub(outside - others, allowance);
  const std::uint64_t share =
      (oom.failure == nullptr ? least_outside_share_unseen : least_outside_share)
          .of(oom.usable_capacity + outside);
  return avoidable > 0 && avoidable >= share && avoidable >= oom.missing_bytes();
}

Finding describe_outside_memory(ProcessView& view, const FatalOom& oom) {
  const FailedRequest& request = oom.request;
  const std::uint64_t outside = request.outside.value_or(0);
  const std::uint64_t others = request.other_processes.value_or(0);
  Finding finding = new_verdict(view, oom, Kind::outside_allocator);
  const std::string of_device = " of " + finding.device;
  if (view.metadata(oom.device).has(metadata::unified)) {
    const std::uint64_t on_host = std::min(outside, own_host_bytes(view.state()));
    const bool is_own = is_most_of(on_host, outside);
    finding.summary = (is_own ? "this process's host memory took " + format_size(on_host)
                              : "the rest of the machine took " + format_size(outside - on_host)) +
                      of_device + ", which shares the host's memory";
    finding.advice =
        is_own ? "keep less on the CPU: free copies of the weights and of the dataset"
               : "use fewer DataLoader workers, stop other programs, or drop cached files";
  } else if (is_most_of(others, outside)) {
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

}  // namespace

std::optional<Finding> diagnose_outside_memory(ProcessView& view, const FatalOom& oom) {
  if (is_caused_by_outside_memory(view, oom)) return describe_outside_memory(view, oom);
  // A small request that fails with nothing reserved failed at making the context.
  const bool lacked_context = oom.request.reserved == 0 && !oom.request.device_free &&
                              view.metadata().text(metadata::exception_is_oom) == "library" &&
                              oom.request.bytes < usual_context;
  if (oom.is_librarys || lacked_context) return diagnose_library_request(view, oom);
  return std::nullopt;
}

}  // namespace memgauge::analysis
