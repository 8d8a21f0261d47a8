#include "bindings/holdings.hpp"

#include <algorithm>
#include <string_view>

#include "bindings/torch_objects.hpp"

namespace memgauge::bindings {
namespace {

using Index = ObjectWalk::Index;
constexpr Index none = ObjectWalk::no_parent;
constexpr int deepest_holder = 12;

struct Weight {
  std::uint64_t bytes = 0;
  Index heaviest_child = none;
};

/// The last entry is for the roots together. A child always comes after its parent.
std::vector<Weight> weigh(const ObjectWalk& walk, const std::vector<Holding>& holdings) {
  const auto& nodes = walk.nodes();
  std::vector<Weight> weights(nodes.size() + 1);
  for (const Holding& holding : holdings) weights[holding.at].bytes += holding.bytes;
  for (auto i = static_cast<Index>(nodes.size()); i-- > 0;) {
    if (weights[i].bytes == 0) continue;
    Weight& parent = nodes[i].parent == none ? weights.back() : weights[nodes[i].parent];
    parent.bytes += weights[i].bytes;
    if (parent.heaviest_child == none || weights[i].bytes >= weights[parent.heaviest_child].bytes) {
      parent.heaviest_child = i;
    }
  }
  return weights;
}

bool is_deque(nb::handle object) { return has_base_named(object, "collections.deque"); }

Index find_container(const ObjectWalk& walk, const std::vector<Weight>& weights) {
  Index at = weights.back().heaviest_child;
  for (int depth = 0; depth < deepest_holder && weights[at].heaviest_child != none; ++depth) {
    const Index child = weights[at].heaviest_child;
    const nb::handle object = walk.nodes()[at].object;
    const nb::handle inner = walk.nodes()[child].object;
    const bool is_chain = object.type().is(inner.type()) && !PyDict_Check(object.ptr()) &&
                          !PyList_Check(object.ptr());
    if (walk.nodes()[child].is_graph || is_chain) break;
    // An attribute is a container of its own; anything else may be one item of many.
    const bool is_field = walk.step_from(at, inner).starts_with('.');
    const bool dominates = weights[child].bytes >= weights[at].bytes / 5 * 3;
    if (!is_field && (!dominates || is_deque(object))) break;
    at = child;
  }
  return at;
}

void describe_container(nb::handle object, monitor::HolderSeen& holder) {
  if (!is_deque(object)) return;
  holder.items = static_cast<std::uint64_t>(Py_SIZE(object.ptr()));
  std::uint64_t limit = 0;
  const nb::object maxlen = attribute_of(object, "maxlen");
  if (maxlen.is_valid() && nb::try_cast(maxlen, limit)) holder.most_items = limit;
}

/// Takes the holdings under `container` out of `holdings`.
monitor::HolderSeen claim(const ObjectWalk& walk, Index container, std::vector<Holding>& holdings) {
  enum class Place : std::uint8_t { elsewhere, under, under_graph };
  const auto& nodes = walk.nodes();
  std::vector<Place> places(nodes.size());
  places[container] = Place::under;
  for (Index i = container + 1; i < nodes.size(); ++i) {
    if (nodes[i].parent == none || places[nodes[i].parent] == Place::elsewhere) continue;
    places[i] = nodes[i].is_graph ? Place::under_graph : places[nodes[i].parent];
  }
  monitor::HolderSeen holder;
  std::uint64_t in_graphs = 0;
  std::uint64_t in_views = 0;
  std::erase_if(holdings, [&](const Holding& holding) {
    if (places[holding.at] == Place::elsewhere) return false;
    holder.bytes += holding.bytes;
    if (holding.site != SiteId::none) holder.sites[holding.site] += holding.bytes;
    in_graphs += places[holding.at] == Place::under_graph ? holding.bytes : 0;
    in_views += holding.is_small_view ? holding.bytes : 0;
    return true;
  });
  if (in_views > holder.bytes / 2) holder.how = event::Hold::views;
  if (in_graphs > holder.bytes / 3) holder.how = event::Hold::graphs;
  holder.name = walk.name_of(container);
  holder.variable = last_name_in(holder.name);
  describe_container(nodes[container].object, holder);
  return holder;
}

}  // namespace

std::vector<monitor::HolderSeen> name_holders(const ObjectWalk& walk, std::vector<Holding> holdings,
                                              std::size_t most_holders) {
  std::vector<monitor::HolderSeen> holders;
  while (holders.size() < most_holders) {
    const std::vector<Weight> weights = weigh(walk, holdings);
    if (weights.back().bytes == 0) break;
    holders.push_back(claim(walk, find_container(walk, weights), holdings));
  }
  std::ranges::stable_sort(holders, std::greater{}, &monitor::HolderSeen::bytes);
  return holders;
}

}  // namespace memgauge::bindings
