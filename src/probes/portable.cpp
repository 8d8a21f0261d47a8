// The portable build hooks nothing. Frameworks' counters take the probes' place.

#include "probes/autograd_probe.hpp"
#include "probes/exit_probe.hpp"
#include "probes/late_attach.hpp"
#include "probes/torch_probes.hpp"

namespace memgauge::probes {

bool torch_is_loaded() { return true; }

Attachment attach_to_torch(Coverage /*limit*/) {
  Attachment result;
  result.gpu_reason = "this is the portable build";
  return result;
}

AutogradState autograd_state() { return {}; }
std::uint64_t current_node_number() { return UINT64_MAX; }
void attach_exit_probe(const void* /*interpreter_symbol*/, ExitHandlers /*handlers*/) {}
void expect_snapshot() {}
void adopt(const std::vector<Observation>& /*existing*/) {}

}  // namespace memgauge::probes
