#include "cpython/dataset_search.hpp"

#include <algorithm>

#include "cpython/torch_objects.hpp"

namespace memgauge::cpython {
namespace {

constexpr ObjectWalk::Limits limits{10'000, 500'000, std::chrono::milliseconds(50)};
constexpr std::size_t shortest_container = 1000;

}  // namespace

std::optional<monitor::HolderSeen> find_dataset_container(const Scopes& scopes) {
  const auto loader = std::ranges::find_if(scopes.libraries, [](const auto& variable) {
    return variable.first == "loader" && has_base_named(variable.second, "DataLoader");
  });
  const nb::object dataset =
      loader == scopes.libraries.end() ? nb::object() : own_attribute(loader->second, "dataset");
  if (!dataset.is_valid()) return std::nullopt;
  const auto named = std::ranges::find_if(
      scopes.users, [&dataset](const auto& variable) { return variable.second.is(dataset); });
  ObjectWalk walk(limits);
  walk.add_root(dataset,
                named == scopes.users.end() ? Py_TYPE(dataset.ptr())->tp_name : named->first);
  std::size_t most = 0;
  ObjectWalk::Index longest = 0;
  walk.run([&](ObjectWalk::Index index) {
    const nb::handle object = walk.nodes()[index].object;
    const std::size_t length = length_of(object);
    if (length < shortest_container) {
      if (ObjectWalk::leads_everywhere(object)) return;
      walk.expand(index);
    } else if (length > most && !walk.name_of(index).ends_with(".indices")) {
      most = length;
      longest = index;
    }
  });
  if (most == 0) return std::nullopt;
  monitor::HolderSeen holder;
  holder.name = walk.name_of(longest);
  holder.variable = last_name_in(holder.name);
  holder.how = event::Hold::dataset;
  holder.items = most;
  for (auto at = walk.nodes()[longest].parent; at != ObjectWalk::no_parent;
       at = walk.nodes()[at].parent) {
    if (auto line = constructor_of(walk.nodes()[at].object))
      holder.near.push_back(std::move(*line));
  }
  return holder;
}

}  // namespace memgauge::cpython
