// NCCL, as if every other rank held the same data as this one. Nothing crosses between processes.
#include <algorithm>
#include <array>
#include <cstring>

#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

struct Communicator {
  int size = 1;
  int rank = 0;
  /// False after a split, whose `size` is not the true one.
  bool is_alone = false;
  /// All its ranks are in this process, as for `DataParallel`.
  bool is_local = false;
};

struct UniqueId {
  std::array<char, 128> bytes;
};

int create(Communicator** made, int size, int rank) {
  tell(Notification::library_guessed, "nccl");
  // Never freed: PyTorch's watchdog may still ask about it.
  *made = new Communicator{size, rank, size == 1};
  return 0;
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

VIRTUAL_API int ncclCommInitAll(Communicator** made, int size) {
  for (int rank = 0; rank < size; ++rank) {
    create(made + rank, size, rank);
    made[rank]->is_local = true;
  }
  return 0;
}

/// The new group's size would take a word from every rank. It matters only to what is copied.
VIRTUAL_API int ncclCommSplit(Communicator* whole, int color, int /*key*/, Communicator** made) {
  *made = nullptr;
  if (color < 0) return 0;
  create(made, 1, 0);
  (*made)->is_alone = whole->is_alone;
  return 0;
}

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
#define COLLECTIVE(name, parameters, work)         \
  VIRTUAL_API int name parameters { return work; } \
  VIRTUAL_API int name##Config parameters { return work; }

#define BUFFERS const void *from, void *to, std::size_t count, int type

// clang-format off
COLLECTIVE(ncclAllReduce, (BUFFERS, Ignored, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->is_alone))
COLLECTIVE(ncclReduce, (BUFFERS, Ignored, Ignored, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->is_alone))
COLLECTIVE(ncclBroadcast, (BUFFERS, int root, const Communicator* group),
           broadcast(from, to, bytes_in(count, type), root, *group))
COLLECTIVE(ncclBcast, (void* buffer, std::size_t count, int type, int root, const Communicator* group),
           broadcast(buffer, buffer, bytes_in(count, type), root, *group))
COLLECTIVE(ncclReduceScatter, (BUFFERS, Ignored, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->is_alone))
COLLECTIVE(ncclAllGather, (BUFFERS, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->is_alone, group->size))
COLLECTIVE(ncclAlltoAll, (BUFFERS, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->is_alone, group->size))
COLLECTIVE(ncclGather, (BUFFERS, Ignored, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->is_alone, group->size))
// clang-format on

VIRTUAL_API int ncclRecv(void* to) {
  tell({Access::overwrite, to});
  return 0;
}
