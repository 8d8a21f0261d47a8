#include "cpython/retainers.hpp"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <unordered_set>

#include "cpython/torch_objects.hpp"
#include "model/fraction.hpp"

namespace memgauge::cpython {
namespace {

using Index = ObjectWalk::Index;
constexpr Index none = ObjectWalk::no_parent;
constexpr int deepest_holder = 12;
constexpr std::size_t most_rivals = 8;
/// How far inside a shared item its tensors may lie, and how many ways to each are followed.
constexpr int deepest_item = 5;
constexpr std::size_t most_ways = 16;
constexpr std::size_t most_repeats = 1'000'000;
/// An item with this much of a container's bytes is the holder itself.
constexpr Fraction dominant_share{3, 5};
/// With this much held through graphs, `.detach()` is the first fix to try.
constexpr Fraction graph_share{1, 3};
/// Of all that was found.
constexpr Fraction heaviest_item_share{1, 4};
/// A rival that holds this much of the same blocks may be the true holder.
constexpr Fraction contested_share{3, 4};

struct Weight {
  std::uint64_t bytes = 0;
  Index heaviest_child = none;
};

/// The last entry is for the roots together. A child always comes after its parent.
std::vector<Weight> weigh(const ObjectWalk& walk, const std::vector<Retainer>& retainers) {
  const auto& nodes = walk.nodes();
  std::vector<Weight> weights(nodes.size() + 1);
  for (const Retainer& retainer : retainers) weights[retainer.at].bytes += retainer.bytes;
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
    const bool is_field = !PyList_Check(object.ptr()) && walk.step_from(at, inner).starts_with('.');
    const bool dominates = weights[child].bytes >= dominant_share.of(weights[at].bytes);
    if (!is_field && (!dominates || is_deque(object))) break;
    at = child;
  }
  return at;
}

void describe_container(const ObjectWalk::Node& node, monitor::HolderSeen& holder) {
  const nb::handle object = node.object;
  if (!is_deque(object)) return;
  // The bytes are those of the items that were reached.
  holder.items = std::min<std::uint64_t>(length_of(object), node.followed);
  std::uint64_t limit = 0;
  const nb::object maxlen = attribute_of(object, "maxlen");
  if (maxlen.is_valid() && nb::try_cast(maxlen, limit)) holder.most_items = limit;
}

struct Share {
  Index container = none;
  std::vector<Retainer> retainers;
};

/// Takes the retainers of the heaviest container out of `retainers`.
Share take_heaviest(const ObjectWalk& walk, std::vector<Retainer>& retainers) {
  const std::vector<Weight> weights = weigh(walk, retainers);
  if (weights.back().bytes == 0) return {};
  Share share{find_container(walk, weights), {}};
  enum class Place : std::uint8_t { elsewhere, under, under_graph };
  const auto& nodes = walk.nodes();
  std::vector<Place> places(nodes.size());
  places[share.container] = Place::under;
  for (Index i = share.container + 1; i < nodes.size(); ++i) {
    if (nodes[i].parent == none || places[nodes[i].parent] == Place::elsewhere) continue;
    places[i] = nodes[i].is_graph ? Place::under_graph : places[nodes[i].parent];
  }
  std::erase_if(retainers, [&](const Retainer& retainer) {
    if (places[retainer.at] == Place::elsewhere) return false;
    share.retainers.emplace_back(retainer).is_in_graph |= places[retainer.at] == Place::under_graph;
    return true;
  });
  return share;
}

monitor::HolderSeen describe_share(const ObjectWalk& walk, const Share& share) {
  monitor::HolderSeen holder;
  std::uint64_t in_graphs = 0;
  std::uint64_t in_views = 0;
  for (const Retainer& retainer : share.retainers) {
    holder.bytes += retainer.bytes;
    if (retainer.site != SiteId::none) holder.sites[retainer.site] += retainer.bytes;
    in_graphs += retainer.is_in_graph ? retainer.bytes : 0;
    in_views += retainer.is_small_view ? retainer.bytes : 0;
  }
  if (is_most_of(in_views, holder.bytes)) holder.how = event::Hold::views;
  if (in_graphs > graph_share.of(holder.bytes)) holder.how = event::Hold::graphs;
  holder.name = walk.name_of(share.container);
  holder.variable = last_name_in(holder.name);
  describe_container(walk.nodes()[share.container], holder);
  return holder;
}

/// The walk files an item under the first container that it meets it in. This gives each other
/// container of that item a repeat of its retainers.
void repeat_shared_items(const ObjectWalk& walk, std::vector<Retainer>& retainers) {
  std::vector<ObjectWalk::SecondReference> seconds = walk.second_references();
  std::erase_if(seconds, [&](const auto& each) { return walk.nodes()[each.from].is_graph; });
  std::ranges::sort(seconds);
  seconds.erase(std::ranges::unique(seconds).begin(), seconds.end());
  const std::vector<Weight> weights = weigh(walk, retainers);
  const std::size_t found = retainers.size();
  std::vector<std::pair<Index, int>> ways;
  for (std::size_t i = 0; i < found && retainers.size() < found + most_repeats; ++i) {
    Retainer repeat = retainers[i];
    repeat.is_repeat = true;
    // What holds much more is no item but a container, and a second name for that is no rival.
    const std::uint64_t heaviest_item =
        std::max(heaviest_item_share.of(weights.back().bytes), repeat.bytes);
    ways.assign(1, {repeat.at, 0});
    for (std::size_t way = 0; way < ways.size(); ++way) {
      auto [at, depth] = ways[way];
      for (; at != none && depth < deepest_item && !walk.nodes()[at].is_graph &&
             weights[at].bytes <= heaviest_item;
           at = walk.nodes()[at].parent, ++depth) {
        for (const auto& second :
             std::ranges::equal_range(seconds, at, {}, &ObjectWalk::SecondReference::to)) {
          if (ways.size() == most_ways) break;
          repeat.at = ways.emplace_back(second.from, depth + 1).first;
          retainers.push_back(repeat);
        }
      }
    }
  }
}

using Blocks = std::unordered_set<std::uint64_t>;

std::uint64_t bytes_among(const Share& share, const Blocks& blocks) {
  std::uint64_t bytes = 0;
  for (const Retainer& retainer : share.retainers) {
    bytes += blocks.contains(retainer.block) ? retainer.bytes : 0;
  }
  return bytes;
}

/// Between equals, one that can grow comes first, and then the one that is nearest to a variable.
auto rank_of(const ObjectWalk& walk, const Share& share) {
  std::uint64_t bytes = 0;
  std::uint64_t found_first = 0;
  for (const Retainer& retainer : share.retainers) {
    bytes += retainer.bytes;
    found_first += retainer.is_repeat ? 0 : retainer.bytes;
  }
  const nb::handle container = walk.nodes()[share.container].object;
  return std::tuple(bytes, !PyTuple_Check(container.ptr()), is_deque(container), found_first);
}

}  // namespace

std::vector<monitor::HolderSeen> name_holders(const ObjectWalk& walk,
                                              std::vector<Retainer> retainers,
                                              std::size_t most_holders) {
  std::vector<monitor::HolderSeen> holders;
  while (holders.size() < most_holders) {
    const Share share = take_heaviest(walk, retainers);
    if (share.retainers.empty()) break;
    holders.push_back(describe_share(walk, share));
  }
  std::ranges::stable_sort(holders, std::greater{}, &monitor::HolderSeen::bytes);
  return holders;
}

std::vector<monitor::HolderSeen> name_block_holders(const ObjectWalk& walk,
                                                    std::vector<Retainer> retainers,
                                                    const std::map<Index, SourceLine>& lines,
                                                    std::size_t most_holders) {
  if (retainers.empty()) return {};
  repeat_shared_items(walk, retainers);
  std::vector<Share> rivals;
  while (rivals.size() < most_rivals && !retainers.empty()) {
    Share share = take_heaviest(walk, retainers);
    if (share.retainers.empty()) break;
    Blocks counted;
    std::erase_if(share.retainers,
                  [&](const Retainer& retainer) { return !counted.insert(retainer.block).second; });
    rivals.push_back(std::move(share));
  }
  std::vector<monitor::HolderSeen> holders;
  while (holders.size() < most_holders && !rivals.empty()) {
    const auto best = std::ranges::max_element(
        rivals, {}, [&walk](const Share& share) { return rank_of(walk, share); });
    monitor::HolderSeen& holder = holders.emplace_back(describe_share(walk, *best));
    if (const auto line = lines.find(best->container); line != lines.end())
      holder.line = line->second;
    Blocks taken;
    for (const Retainer& retainer : best->retainers) taken.insert(retainer.block);
    rivals.erase(best);
    for (Share& rival : rivals) {
      // Which of the two goes on growing will show later.
      holder.is_provisional |= bytes_among(rival, taken) > contested_share.of(holder.bytes);
      std::erase_if(rival.retainers,
                    [&](const Retainer& each) { return taken.contains(each.block); });
    }
    std::erase_if(rivals, [](const Share& rival) { return rival.retainers.empty(); });
  }
  return holders;
}

}  // namespace memgauge::cpython
