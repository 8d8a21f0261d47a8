#include "probes/autograd_probe.hpp"

#include <atomic>
#include <string>
#include <vector>

#include "probes/elf_object.hpp"
#include "probes/observation.hpp"

namespace memgauge::probes {
namespace {

int (*graph_task_id)() = nullptr;
bool (*grad_mode)() = nullptr;
std::uint64_t (*next_sequence_number)() = nullptr;
std::atomic<bool> readers_ready{false};

/// Returned like `std::vector<at::Tensor>`. It is built in the caller's storage, never by us.
using Gradients = std::vector<void*>;

struct BackwardScope {
  BackwardScope() { notify(BackwardBegan{}); }
  BackwardScope(const BackwardScope&) = delete;
  BackwardScope& operator=(const BackwardScope&) = delete;
  ~BackwardScope() { notify(BackwardEnded{}); }
};

/// `torch::autograd::Engine::execute`, which has gained arguments over time.
template <class... Added>
struct Execute {
  static inline Gradients (*real)(void*, const void*, const void*, bool, bool, bool, const void*,
                                  Added...) = nullptr;

  static Gradients hooked(void* engine, const void* roots, const void* inputs, bool keep_graph,
                          bool create_graph, bool accumulate, const void* outputs, Added... added) {
    const BackwardScope scope;
    return real(engine, roots, inputs, keep_graph, create_graph, accumulate, outputs, added...);
  }

  static bool redirect(const ElfObject& library, const std::string& added_arguments) {
    const std::string symbol =
        "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
        "EEbbbS7_";
    return library.redirect(symbol + added_arguments, hooked, real);
  }
};

}  // namespace

AutogradState autograd_state() {
  if (!readers_ready.load(std::memory_order_acquire)) return {};
  return {graph_task_id() != -1, grad_mode(), next_sequence_number()};
}

bool attach_autograd_probe() {
  const auto core = ElfObject::named("libtorch_cpu.so");
  if (!core) return false;
  graph_task_id = core->resolve<int()>("_ZN5torch8autograd25get_current_graph_task_idEv");
  grad_mode = core->resolve<bool()>("_ZN3c108GradMode10is_enabledEv");
  next_sequence_number = core->resolve<std::uint64_t()>("_ZN2at15sequence_number4peekEv");
  readers_ready =
      graph_task_id != nullptr && grad_mode != nullptr && next_sequence_number != nullptr;

  const auto python = ElfObject::named("libtorch_python.so");
  return readers_ready && python &&
         (Execute<>::redirect(*python, "") || Execute<bool>::redirect(*python, "b"));
}

}  // namespace memgauge::probes
