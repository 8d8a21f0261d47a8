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
};

struct UniqueId {
  std::array<char, 128> bytes;
};

int create(Communicator** made, int size, int rank) {
  tell(Notification::library_guessed, "nccl");
  *made = new Communicator{size, rank};  // Never freed: PyTorch's watchdog may still ask about it.
  return 0;
}

/// By `ncclDataType_t`.
std::size_t bytes_in(std::size_t count, int type) {
  constexpr std::array<std::size_t, 12> sizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return count * sizes[std::min(static_cast<std::size_t>(type), sizes.size() - 1)];
}

int copy(const void* from, void* to, std::size_t size, int times = 1) {
  const Machine machine;
  for (std::size_t i = 0; to != nullptr && from != nullptr && i < static_cast<std::size_t>(times);
       ++i) {
    machine->contents.copy(address_of(to) + (i * size), address_of(from), size);
  }
  return 0;
}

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
  for (int rank = 0; rank < size; ++rank) create(made + rank, size, rank);
  return 0;
}

/// The new group's size would take a word from every rank. It matters only to what is copied.
VIRTUAL_API int ncclCommSplit(Communicator* /*whole*/, int color, int /*key*/,
                              Communicator** made) {
  *made = nullptr;
  return color < 0 ? 0 : create(made, 1, 0);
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

// clang-format off
COLLECTIVE(ncclAllReduce, (const void* from, void* to, std::size_t count, int type),
           copy(from, to, bytes_in(count, type)))
COLLECTIVE(ncclReduce, (const void* from, void* to, std::size_t count, int type),
           copy(from, to, bytes_in(count, type)))
COLLECTIVE(ncclBroadcast, (const void* from, void* to, std::size_t count, int type),
           copy(from, to, bytes_in(count, type)))
COLLECTIVE(ncclReduceScatter, (const void* from, void* to, std::size_t count, int type),
           copy(from, to, bytes_in(count, type)))
COLLECTIVE(ncclAllGather,
           (const void* from, void* to, std::size_t count, int type, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->size))
COLLECTIVE(ncclAlltoAll,
           (const void* from, void* to, std::size_t count, int type, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->size))
COLLECTIVE(ncclGather,
           (const void* from, void* to, std::size_t count, int type, int, const Communicator* group),
           copy(from, to, bytes_in(count, type), group->size))
// clang-format on
