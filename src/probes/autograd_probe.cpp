#include "probes/autograd_probe.hpp"

#include <atomic>
#include <new>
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

/// Returned like `std::shared_ptr<Node>`, or like `c10::intrusive_ptr<Node>`, which newer versions
/// use and which fills only the first half.
struct NodeReference {
  NodeReference() = default;
  NodeReference(const NodeReference&) = delete;
  NodeReference& operator=(const NodeReference&) = delete;
  ~NodeReference() {}  // NOLINT: a trivial one would have it returned in registers.

  std::uint64_t* node = nullptr;
  void* counts = nullptr;
};

NodeReference (*get_current_node)() = nullptr;

enum class NodeLayout : std::uint8_t { unchecked, shared, intrusive, unknown };
std::atomic<NodeLayout> node_layout{NodeLayout::unchecked};

/// Out of line, so that the compiler keeps what was in `into` before.
[[gnu::noinline]] void read_node(NodeReference* into) {
  asm volatile("" : : "r"(into) : "memory");
  new (into) NodeReference(get_current_node());
}

/// Both kinds of pointer count their owners in the four bytes after a vtable's address.
std::atomic_ref<std::uint32_t> owners_of(const NodeReference& reference, NodeLayout layout) {
  void* const counted = layout == NodeLayout::shared ? reference.counts : reference.node;
  return std::atomic_ref(static_cast<std::uint32_t*>(counted)[2]);
}

/// Takes a second reference, to see that the count is where we expect it.
NodeLayout check_layout(const NodeReference& first) {
  const NodeLayout layout = first.counts != nullptr ? NodeLayout::shared : NodeLayout::intrusive;
  const std::uint32_t before = owners_of(first, layout);
  NodeReference second;
  read_node(&second);
  if (owners_of(first, layout) != before + 1) return NodeLayout::unknown;
  --owners_of(first, layout);
  return layout;
}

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

std::uint64_t current_node_number() {
  NodeLayout layout = node_layout.load(std::memory_order_relaxed);
  if (get_current_node == nullptr || layout == NodeLayout::unknown) return UINT64_MAX;
  NodeReference reference;
  read_node(&reference);
  if (reference.node == nullptr) return UINT64_MAX;
  if (layout == NodeLayout::unchecked) node_layout = layout = check_layout(reference);
  if (layout == NodeLayout::unknown) return UINT64_MAX;
  // The engine holds the node too, so ours is never the last reference.
  --owners_of(reference, layout);
  // It is the first field, after the vtable's address and a weak pointer or the counts.
  return reference.node[layout == NodeLayout::shared ? 3 : 2];
}

bool attach_autograd_probe() {
  const auto core = ElfObject::named("libtorch_cpu.so");
  if (!core) return false;
  graph_task_id = core->resolve<int()>("_ZN5torch8autograd25get_current_graph_task_idEv");
  grad_mode = core->resolve<bool()>("_ZN3c108GradMode10is_enabledEv");
  next_sequence_number = core->resolve<std::uint64_t()>("_ZN2at15sequence_number4peekEv");
  get_current_node = core->resolve<NodeReference()>("_ZN5torch8autograd16get_current_nodeEv");
  readers_ready =
      graph_task_id != nullptr && grad_mode != nullptr && next_sequence_number != nullptr;

  const auto python = ElfObject::named("libtorch_python.so");
  return readers_ready && python &&
         (Execute<>::redirect(*python, "") || Execute<bool>::redirect(*python, "b"));
}

}  // namespace memgauge::probes
