#include <memgauge/memgauge.hpp>

extern "C" std::uint64_t peak_of(void (*work)()) {
  const memgauge::Stage stage("kernel");
  work();
  return stage["cpu"].peak;
}
