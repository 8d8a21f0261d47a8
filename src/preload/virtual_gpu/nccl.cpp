// NCCL, as if every other rank held the same data as this one. Nothing crosses between processes.
#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "preload/virtual_gpu/estimates.hpp"
#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

struct Communicator {
  int size = 1;
  int rank = 0;
  /// All its ranks are in this process, as for `DataParallel`.
  bool is_local = false;
  /// By CUDA's number.
  int device = current_ordinal();
  bool has_buffers = false;
};

struct UniqueId {
  std::array<char, 128> bytes;
};

/// `ncclUnhandledCudaError`.
constexpr int cuda_failure = 1;
std::atomic<const char*> last_failure{""};
/// The size of the group that the next split makes, which would take a word from every rank.
std::atomic<int> next_group_size{1};

int create(Communicator** made, int size, int rank) {
  *made = new Communicator{size, rank};  // Never freed: PyTorch's watchdog may still ask about it.
  return 0;
}

/// A capacity that the user has given is all the allocator's.
std::uint64_t charge_for_buffers() {
  return settings().context_bytes > 0 ? estimate::communicator : 0;
}

/// NCCL connects its ranks, and allocates for that, when a communicator is first used.
int use(Communicator& group) {
  if (group.size == 1 || group.has_buffers) return 0;
  std::uint64_t communicators = 0;
  {
    const Machine machine;
    if (Device* const device = machine.visible(group.device)) {
      const bool has_spare = device->communicators < device->most_communicators;
      group.has_buffers = has_spare || device->charge(charge_for_buffers());
      device->communicators += group.has_buffers ? 1 : 0;
      communicators = device->most_communicators =
          std::max(device->most_communicators, device->communicators);
    }
  }
  tell_estimate(charge_for_buffers() > 0 ? "nccl" : "nccl_left_out",
                std::max<std::uint64_t>(communicators, 1) * estimate::communicator);
  if (group.has_buffers) return 0;
  last_failure = "Cuda failure 2 'out of memory'";
  return cuda_failure;
}

/// By `ncclDataType_t`.
std::size_t bytes_in(std::size_t count, int type) {
  constexpr std::array<std::size_t, 12> sizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return count * sizes[std::min(static_cast<std::size_t>(type), sizes.size() - 1)];
}

/// `is_exact` is whether a real group would give the same.
int copy(const void* from, void* to, std::size_t size, bool is_exact, int times = 1) {
  if (to == nullptr || from == nullptr) return 0;
  const auto count = static_cast<std::size_t>(times);
  for (std::size_t i = 0; i < count; ++i) {
    Machine()->contents.copy(address_of(to) + (i * size), address_of(from), size);
  }
  tell({is_exact ? Access::copy : Access::collective, to, from, size, count});
  return 0;
}

int broadcast(const void* from, void* to, std::size_t size, int root, const Communicator& group) {
  // In one process, one thread calls for each rank in turn.
  static thread_local const void* sent = nullptr;
  if (root == group.rank) sent = from;
  const bool has_roots = root == group.rank || (group.is_local && root < group.rank);
  return copy(has_roots ? sent : from, to, size, has_roots);
}

/// Any handle or enumeration: each takes one register.
using Ignored = std::uintptr_t;

}  // namespace

VIRTUAL_API int ncclGetUniqueId(UniqueId* id) {
  *id = {};
  return 0;
}

VIRTUAL_API int ncclCommInitRank(Communicator** made, int size, UniqueId /*id*/, int rank) {
  return create(made, size, rank);
}

VIRTUAL_API int ncclCommInitRankConfig(Communicator** made, int size, UniqueId /*id*/, int rank) {
  return create(made, size, rank);
}

VIRTUAL_API int ncclCommInitRankScalable(Communicator** made, int size, int rank) {
  return create(made, size, rank);
}

VIRTUAL_API int ncclCommInitAll(Communicator** made, int size, const int* devices) {
  for (int rank = 0; rank < size; ++rank) {
    made[rank] = new Communicator{size, rank, true, devices == nullptr ? rank : devices[rank]};
  }
  return 0;
}

VIRTUAL_API void memgauge_virtual_expect_group(int size) { next_group_size = size; }

/// PyTorch gives the rank in the new group as the key.
VIRTUAL_API int ncclCommSplit(Communicator* whole, int color, int key, Communicator** made) {
  *made = nullptr;
  return color < 0 ? 0 : create(made, std::min(next_group_size.load(), whole->size), key);
}

/// Its buffers stay charged, for the next one, so that the last reading shows what the job had.
VIRTUAL_API int ncclCommDestroy(Communicator* group) {
  const Machine machine;
  if (group != nullptr && std::exchange(group->has_buffers, false)) {
    --machine.visible(group->device)->communicators;
  }
  return 0;
}

VIRTUAL_API int ncclCommAbort(Communicator* group) { return ncclCommDestroy(group); }

VIRTUAL_API const char* ncclGetLastError() { return last_failure; }

VIRTUAL_API int ncclCommCount(const Communicator* group, int* size) {
  *size = group->size;
  return 0;
}

VIRTUAL_API int ncclCommUserRank(const Communicator* group, int* rank) {
  *rank = group->rank;
  return 0;
}

VIRTUAL_API int ncclCommGetAsyncError(void* /*group*/, int* error) {
  *error = 0;
  return 0;
}

// Newer versions have a twin of each, with one more argument at the end.
#define COLLECTIVE(name, parameters, work)                                             \
  VIRTUAL_API int name parameters { return use(*group) != 0 ? cuda_failure : (work); } \
  VIRTUAL_API int name##Config parameters { return use(*group) != 0 ? cuda_failure : (work); }

#define BUFFERS const void *from, void *to, std::size_t count, int type

// clang-format off
COLLECTIVE(ncclAllReduce, (BUFFERS, Ignored, Communicator* group),
           copy(from, to, bytes_in(count, type), group->size == 1))
COLLECTIVE(ncclReduce, (BUFFERS, Ignored, Ignored, Communicator* group),
           copy(from, to, bytes_in(count, type), group->size == 1))
COLLECTIVE(ncclBroadcast, (BUFFERS, int root, Communicator* group),
           broadcast(from, to, bytes_in(count, type), root, *group))
COLLECTIVE(ncclBcast, (void* buffer, std::size_t count, int type, int root, Communicator* group),
           broadcast(buffer, buffer, bytes_in(count, type), root, *group))
COLLECTIVE(ncclReduceScatter, (BUFFERS, Ignored, Communicator* group),
           copy(from, to, bytes_in(count, type), group->size == 1))
COLLECTIVE(ncclAllGather, (BUFFERS, Communicator* group),
           copy(from, to, bytes_in(count, type), group->size == 1, group->size))
COLLECTIVE(ncclAlltoAll, (BUFFERS, Communicator* group),
           copy(from, to, bytes_in(count, type), group->size == 1, group->size))
COLLECTIVE(ncclGather, (BUFFERS, int root, Communicator* group),
           copy(from, root == group->rank ? to : nullptr, bytes_in(count, type), group->size == 1, group->size))
// clang-format on

VIRTUAL_API int ncclSend(Ignored, Ignored, Ignored, Ignored, Communicator* group) {
  return use(*group);
}

VIRTUAL_API int ncclRecv(void* to, Ignored, Ignored, Ignored, Communicator* group) {
  tell({Access::overwrite, to});
  return use(*group);
}
