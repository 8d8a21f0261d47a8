// Deaths as real drivers, kernels and libraries report them.
#include <gtest/gtest.h>

#include "analysis/report/report_builder.hpp"
#include "model/error_text.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"
#include "simulate/replay_plan.hpp"

namespace memgauge::analysis {
namespace {

struct Written {
  explicit Written(const std::string& pid = "10") {
    note(metadata::hostname, "node");
    note(metadata::pid, history.name = pid);
  }

  void note(std::string_view key, const std::string& value, std::string_view device = "") {
    Catalog& names = history.catalog;
    emit(event::Metadata{names.intern_device(device), names.intern(key), names.intern(value)});
  }
  void emit(const Event& next) { history.ledger.apply(0, next); }
  DeviceId id(std::string_view device) { return history.catalog.intern_device(device); }
  void hold(std::string_view device, std::uint64_t bytes) {
    emit(event::Totals{id(device), {bytes, bytes}, {}});
  }

  /// Of a GPU of 16 GiB.
  void read_gpu(std::uint64_t held, std::uint64_t free, std::optional<std::uint64_t> own) {
    note(metadata::capacity, std::to_string(16 * gib), "cuda:0");
    hold("cuda:0", held);
    emit(event::DriverRead{id("cuda:0"), 16 * gib, free, own});
  }

  void raise(const std::string& message, const std::string& type = "builtins.RuntimeError") {
    const ErrorText error{{type}, message};
    for (const auto& [key, value] : metadata_of_error({&error, 1})) note(key, value);
    note(metadata::exception, type.substr(type.rfind('.') + 1));
    note(metadata::exit_code, "1");
  }

  /// Uses the history up.
  Report report(const Written* machine = nullptr) {
    ReportBuilder builder;
    builder.add(std::move(history));
    if (machine != nullptr) builder.add_machine(machine->history);
    return std::move(builder).finish({});
  }

  History history;
};

TEST(Deaths, EachLibrarysWordsNameTheMemoryThatRanOut) {
  using enum Shortage;
  const std::vector<std::pair<const char*, Shortage>> messages{
      {"CUDA out of memory. Tried to allocate 2.00 GiB", gpu_for_torch},
      {"NVML_SUCCESS == r INTERNAL ASSERT FAILED at \"CUDACachingAllocator.cpp\":844",
       gpu_for_torch},
      {"NCCL error: unhandled cuda error\nFailed to CUDA calloc 10485760 bytes", gpu_for_library},
      {"ncclUnhandledCudaError: Cuda failure 2 'out of memory'", gpu_for_library},
      {"Triton Error [CUDA]: out of memory", gpu_for_library},
      {"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", gpu_for_library},
      {"cuFFT error: CUFFT_ALLOC_FAILED", gpu_for_library},
      {"CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", gpu_for_library},
      {"cusolver error: CUSOLVER_STATUS_ALLOC_FAILED", gpu_for_library},
      {"CUDA_ERROR_OUT_OF_MEMORY", gpu_for_library},
      {"HIP error: out of memory", gpu_for_library},
      {"RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes", gpu_for_library},
      {"cuDNN error: CUDNN_STATUS_ALLOC_FAILED", host},
      {"CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED", host},
      {"NCCL WARN Failed to CUDA host alloc 4096 bytes", host},
      {"DefaultCPUAllocator: can't allocate memory", host},
      {"unable to write to file </torch_1_2>", shared_memory},
      {"Error while creating shared memory segment /dev/shm/nccl-x: No space left", shared_memory},
      {"CUBLAS_STATUS_NOT_INITIALIZED", perhaps_gpu},
      {"Unable to find a valid cuDNN algorithm to run convolution", perhaps_gpu},
      {"CUDA error: an illegal memory access was encountered", none},
      {"out of resource: shared memory, Required: 131072, Hardware limit: 101376", none},
      {"cannot open file torch_model.bin", none}};
  for (const auto& [message, shortage] : messages) {
    EXPECT_EQ(shortage_in({{"builtins.RuntimeError"}, message}), shortage) << message;
  }
}

TEST(Deaths, TheRankWhoseNcclRanOutFailedFirst) {
  ReportBuilder builder;
  for (const auto& [rank, message] :
       {std::pair("0", "NCCL error: remote process exited"),
        std::pair("1", "NCCL: Failed to CUDA calloc 6291456 bytes")}) {
    Written process(std::string("1") + rank);
    process.note(metadata::rank, rank);
    process.read_gpu(15 * gib, mib, 16 * gib - mib);
    process.raise(message, "torch.distributed.DistBackendError");
    builder.add(std::move(process.history));
  }
  const Report report = std::move(builder).finish({});
  EXPECT_EQ(report.outcome, Outcome::device_oom);
  EXPECT_EQ(report.first_failure.value_or(FirstFailure{}).rank, 1);
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].kind, Kind::outside_allocator);
}

TEST(Deaths, AVagueErrorIsMemoryOnlyOnAFullGpu) {
  for (const std::uint64_t free : {20 * mib, 2 * gib}) {
    Written process;
    process.read_gpu(15 * gib - free, free, 16 * gib - free);
    process.raise("CUBLAS_STATUS_NOT_INITIALIZED");
    const Report report = process.report();
    EXPECT_EQ(report.outcome, free < gib ? Outcome::device_oom : Outcome::failed);
    ASSERT_EQ(report.findings.size(), free < gib ? 1 : 0);
    if (free < gib) {
      EXPECT_EQ(report.findings[0].summary,
                "a CUDA library failed, probably because cuda:0 was full");
    }
  }
}

TEST(Deaths, EachErrorGetsItsOwnKind) {
  for (const auto& [message, kind] :
       {std::pair("NVML_SUCCESS == r INTERNAL ASSERT FAILED", Kind::too_large),
        std::pair("CUDNN_STATUS_ALLOC_FAILED", Kind::host_limit),
        std::pair("CUFFT_ALLOC_FAILED", Kind::outside_allocator)}) {
    Written process;
    process.read_gpu(15 * gib, mib, 16 * gib - mib);
    process.raise(message);
    EXPECT_EQ(process.report().findings.at(0).kind, kind) << message;
  }
}

TEST(Deaths, AParentThatPassesAnErrorOnHasNoVerdict) {
  Written parent;
  parent.raise(
      "Process 1 terminated:\nTraceback (most recent call last):\nCUDA error: out of memory");
  EXPECT_TRUE(parent.report().findings.empty());
}

TEST(Deaths, AGpuThatWasFullFromTheStartIsNotPutDownToTheBatch) {
  Written unread;
  unread.raise("CUDA error: out of memory");
  EXPECT_EQ(unread.report().findings.at(0).summary,
            "the GPU was full before PyTorch had put anything on it");
  Written process;
  process.read_gpu(0, 0, 0);
  process.raise("CUDA error: out of memory");
  EXPECT_EQ(process.report().findings.at(0).summary, "other processes held 16.0 GiB of cuda:0");
}

TEST(Deaths, OnUnifiedMemoryTheJobsHostMemoryIsItsOwn) {
  Written process;
  process.note(metadata::unified, "1", "cuda:0");
  process.hold("cpu", 4 * gib);
  process.emit(event::HostRead{event::Gauge::other_anonymous, 6 * gib});
  process.read_gpu(4 * gib, 0, std::nullopt);
  process.emit(event::OutOfMemory{process.id("cuda:0"), {}, gib, 0});
  process.raise("CUDA out of memory. Tried to allocate 1.00 GiB");
  EXPECT_EQ(process.report().findings.at(0).summary,
            "this process's host memory took 10.0 GiB of cuda:0, which shares the host's memory");
}

TEST(Deaths, AJobThatDiesWithItsSupervisorAtTheLimitWasKilledForMemory) {
  const auto report_of = [](const char* together, std::uint64_t group, std::uint64_t resident,
                            bool supervisor_lived = false) {
    Written process;
    Written machine;
    process.hold("host", resident * mib);
    machine.note(metadata::kills_together, together);
    machine.note(metadata::capacity, std::to_string(1000 * mib), metadata::cgroup_device);
    machine.hold(metadata::cgroup_device, group * mib);
    if (supervisor_lived) machine.note(metadata::ended, "stopped");
    return process.report(&machine);
  };
  for (const Report& report :
       {report_of("yes", 980, 500), report_of("unknown", 980, 500), report_of("yes", 400, 990)}) {
    EXPECT_EQ(report.outcome, Outcome::killed);
    ASSERT_EQ(report.findings.size(), 1);
    EXPECT_EQ(report.findings[0].summary, "Linux probably killed the job for lack of host memory");
  }
  for (const Report& report :
       {report_of("no", 980, 500), report_of("yes", 400, 300), report_of("yes", 980, 500, true)}) {
    EXPECT_EQ(report.outcome, Outcome::unknown);
    EXPECT_EQ(std::ranges::count(report.findings, Severity::error, &Finding::severity), 0);
  }
}

TEST(Deaths, AReplayGetsTheRoomThatTheDriverReallyGave) {
  const auto plan_of = [](std::uint64_t peak, std::uint64_t free) {
    Written process;
    process.hold("cuda:0", peak * mib);
    process.hold("cuda:0", 1000 * mib);
    process.note(metadata::allocator_settings,
                 "max_split_size_mb:64,per_process_memory_fraction:0.5");
    process.emit(event::OutOfMemory{process.id("cuda:0"), {}, 99 * mib, free * mib});
    return simulate::plan_replay(process.report());
  };
  EXPECT_EQ(plan_of(1000, 50).usable_capacity, 1050 * mib);
  EXPECT_EQ(plan_of(1000, 105).usable_capacity,
            1100 * mib - 1);  // It refused 100 MiB with 105 free.
  EXPECT_EQ(plan_of(1070, 50).usable_capacity,
            1070 * mib);  // The context has grown since the peak.
  EXPECT_FALSE(plan_of(1070, 50).is_reproduced(true, 1, 1050 * mib));
  EXPECT_TRUE(plan_of(1200, 50).is_reproduced(true, 1, 1090 * mib));
  EXPECT_FALSE(plan_of(1200, 50).is_reproduced(true, 0, 1090 * mib));
  EXPECT_EQ(plan_of(1000, 50).settings.at(0), "max_split_size_mb:64");
}

}  // namespace
}  // namespace memgauge::analysis
