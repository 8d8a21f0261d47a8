// The portable build has no virtual GPU, and so no trials.

#include "monitor/fit_hooks.hpp"

namespace memgauge::monitor {

void attach_fit_hooks() {}
void stop_if_enough_steps() {}

}  // namespace memgauge::monitor
