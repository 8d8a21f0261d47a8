#include "probes/torch_probes.hpp"

#include "probes/autograd_probe.hpp"
#include "probes/cpu_probe.hpp"
#include "probes/cuda_allocator.hpp"
#include "probes/cuda_async_probe.hpp"
#include "probes/cuda_calls_probe.hpp"
#include "probes/elf_object.hpp"
#include "probes/gpu_block_probe.hpp"
#include "probes/late_attach.hpp"
#include "probes/pinned_probe.hpp"
#include "probes/pluggable_probe.hpp"
#include "probes/request_probe.hpp"
#include "probes/workspace_probe.hpp"

namespace memgauge::probes {
namespace {

void attach_to_cuda(const ElfObject& library, Coverage limit, Attachment& result) {
  const std::optional<CudaAllocator> allocator = CudaAllocator::find(library);
  if (allocator && allocator->is_async()) {
    if (allocator->is_initialised()) {
      result.gpu_reason = "cudaMallocAsync was in use before memgauge was imported";
    } else if (attach_cuda_async_probe(library)) {
      attach_cuda_calls_probe(*allocator, library, /*on_start=*/nullptr);
      attach_request_probe(*allocator, library);
      result.gpu = Coverage::basic;
      result.gpu_reason = "with backend:cudaMallocAsync the driver keeps the segments";
    }
    return;
  }
  const bool traced = limit == Coverage::full && allocator && allocator->is_native() &&
                      allocator->can_trace() &&
                      attach_cuda_calls_probe(*allocator, library, attach_tracer);
  const bool in_use = traced && allocator->is_initialised();
  // Before the report hooks: a block that they passed on now would be in the snapshot as well.
  if (in_use) attach_tracer_in_use(*allocator);
  if (!attach_report_hooks(library)) {
    close_gpu_gate();
    return;
  }
  result.gpu = traced ? Coverage::full : Coverage::basic;
  result.is_late = in_use;
  if (traced) {
    result.gpu_reason.clear();
    attach_request_probe(*allocator, library);
  }
  if (limit != Coverage::full) result.gpu_reason = "MEMGAUGE_HOOKS=basic is set";
}

}  // namespace

bool torch_is_loaded() { return ElfObject::named("libc10.so").has_value(); }

Attachment attach_to_torch(Coverage limit) {
  Attachment result;
  const auto cuda = ElfObject::named("libc10_cuda.so");
  const auto hip = ElfObject::named("libc10_hip.so");
  const auto xpu = ElfObject::named("libc10_xpu.so");
  if (cuda || hip || xpu) result.gpu_type = cuda || hip ? "cuda" : "xpu";
  if (limit == Coverage::none) {
    result.gpu_reason = "MEMGAUGE_HOOKS=none is set";
    return result;
  }
  result.backward = attach_autograd_probe();
  result.cpu_tensors = attach_cpu_probe();
  result.shared_tensors = attach_shared_probe();
  result.gpu_reason = "this build of PyTorch lacks symbols that memgauge hooks";
  if (cuda) {
    attach_to_cuda(*cuda, limit, result);
    if (limit == Coverage::full) {
      attach_pluggable_probe(*cuda);
      attach_workspace_probe();
      attach_pinned_probe();
    }
  } else if (const auto& other = hip ? hip : xpu; other && attach_report_hooks(*other)) {
    result.gpu = Coverage::basic;
    result.gpu_reason = "only NVIDIA's allocator is traced in full";
  }
  return result;
}

}  // namespace memgauge::probes
