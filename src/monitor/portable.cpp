// The portable build has no virtual GPU, and so no trials.

#include "monitor/rehearsal.hpp"

namespace memgauge::monitor {

void attach_rehearsal() {}
void stop_if_enough_steps() {}

}  // namespace memgauge::monitor
