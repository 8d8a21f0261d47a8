#include "analysis/timeline/flame_graph.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/peak.hpp"

namespace memgauge::analysis {
namespace {

/// Of a deeper stack, the innermost frames are shown.
constexpr std::size_t most_depth = 24;

/// Outermost first.
std::vector<StackId> frames_of_note(ProcessView& view, StackId stack) {
  std::vector<StackId> frames;
  for (StackId at = stack; at != StackId::none && frames.size() < most_depth;
       at = view.catalog()[at].caller) {
    if (!view.user_code().is_runtime(view.catalog()[at].file)) frames.push_back(at);
  }
  std::ranges::reverse(frames);
  return frames;
}

std::vector<FlameNode> pruned(const std::vector<FlameNode>& nodes, std::size_t most_nodes) {
  if (nodes.size() <= most_nodes) return nodes;
  std::vector<std::uint64_t> sizes;
  sizes.reserve(nodes.size());
  for (const FlameNode& node : nodes) sizes.push_back(node.bytes);
  std::ranges::sort(sizes, std::greater{});
  // No child is larger than its parent, so what stays is still a tree.
  std::vector<FlameNode> kept;
  std::vector<std::uint32_t> places(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (i > 0 && nodes[i].bytes <= sizes[most_nodes]) continue;
    places[i] = static_cast<std::uint32_t>(kept.size());
    FlameNode& node = kept.emplace_back(nodes[i]);
    if (node.parent) node.parent = places[*node.parent];
  }
  return kept;
}

}  // namespace

std::vector<FlameNode> build_flame_graph(ProcessView& view, DeviceId device, LeakedSites& leaks,
                                         LineTable& lines, std::size_t most_nodes) {
  const Catalog& catalog = view.catalog();
  std::vector<FlameNode> nodes(1);
  std::map<std::tuple<std::uint32_t, LineIndex, std::optional<Category>>, std::uint32_t> children;
  const auto add_below = [&](std::uint32_t parent, FlameNode node) {
    const auto [at, is_new] = children.try_emplace({parent, node.line, node.category},
                                                   static_cast<std::uint32_t>(nodes.size()));
    node.parent = parent;
    is_new ? nodes.push_back(node) : void(nodes[at->second].bytes += node.bytes);
    return at->second;
  };
  const Phase during = catalog[view.device(device).peak_moment.site].phase;
  for (const auto& [site, bytes] : sites_at_peak(view, device)) {
    nodes[0].bytes += bytes;
    std::uint32_t at = 0;
    // A workspace belongs to cuBLAS, and not to the line that first needed it.
    const StackId stack = catalog[site].use == Use::workspace ? StackId::none : view.cause_of(site);
    for (const StackId id : frames_of_note(view, stack)) {
      const Frame& frame = catalog[id];
      const LineIndex line = lines.index_of(SourceLine{
          view.user_code().name_of(catalog[frame.file]), frame.line, catalog[frame.function]});
      at = add_below(at, {{}, line, view.user_code().is_users(frame.file), {}, bytes});
    }
    const Category category =
        leaks.contains(catalog, site) ? Category::leaked : category_of(catalog[site], during);
    add_below(at, {{}, 0, false, category, bytes});
  }
  return pruned(nodes, most_nodes);
}

}  // namespace memgauge::analysis
