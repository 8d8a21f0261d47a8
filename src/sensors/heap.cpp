#include "sensors/heap.hpp"

#include <dlfcn.h>

#include <array>
#include <cstddef>

namespace memgauge::sensors {
namespace {

/// `struct mallinfo2`. It is looked up by name because it is newer than some supported systems.
struct HeapFigures {
  std::array<std::size_t, 8> before{};
  std::size_t free = 0;
  std::size_t trimmable = 0;
};

auto* const read_figures = reinterpret_cast<HeapFigures (*)()>(::dlsym(RTLD_DEFAULT, "mallinfo2"));

}  // namespace

std::optional<std::uint64_t> read_malloc_free() {
  return read_figures == nullptr ? std::nullopt : std::optional(read_figures().free);
}

}  // namespace memgauge::sensors
