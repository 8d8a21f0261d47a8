#include "model/catalog.hpp"

#include <algorithm>

#include "memgauge/error.hpp"

namespace memgauge {
namespace {

template <class Map, class Value>
auto intern_in(Map& ids, std::vector<Value>& values, const Value& value) {
  if (const auto known = ids.find(value); known != ids.end()) return known->second;
  const auto id = static_cast<typename Map::mapped_type>(values.size());
  values.push_back(value);
  ids.emplace(value, id);
  return id;
}

template <class Map>
std::optional<typename Map::mapped_type> find_in(const Map& ids,
                                                 const typename Map::key_type& key) {
  const auto known = ids.find(key);
  return known == ids.end() ? std::nullopt : std::optional(known->second);
}

}  // namespace

Catalog::Catalog() : devices_{"", "host", "cpu", "pinned"} {
  intern(std::string_view{});
  intern(Frame{});
  intern(Site{});
}

std::size_t Catalog::Hash::operator()(const Frame& frame) const {
  return hash_of(frame.caller, frame.file, frame.function, frame.line);
}

std::size_t Catalog::Hash::operator()(const Site& site) const {
  return hash_of(site.device, site.stack, site.phase, site.stream, site.pool_high, site.pool_low,
                 site.module, site.origin);
}

TextId Catalog::intern(std::string_view text) {
  if (const auto known = find(text)) return *known;
  const auto id = static_cast<TextId>(texts_.size());
  text_ids_.emplace(texts_.emplace_back(text), id);
  return id;
}

StackId Catalog::intern(const Frame& frame) { return intern_in(stack_ids_, frames_, frame); }

SiteId Catalog::intern(const Site& site) { return intern_in(site_ids_, sites_, site); }

DeviceId Catalog::intern_device(std::string_view name) {
  if (const auto known = find_device(name)) return *known;
  if (devices_.size() == max_devices) throw Error("a process can have at most 252 devices");
  devices_.emplace_back(name);
  return static_cast<DeviceId>(devices_.size() - 1);
}

std::optional<TextId> Catalog::find(std::string_view text) const {
  return find_in(text_ids_, text);
}

std::optional<StackId> Catalog::find(const Frame& frame) const {
  return find_in(stack_ids_, frame);
}

std::optional<SiteId> Catalog::find(const Site& site) const { return find_in(site_ids_, site); }

std::optional<DeviceId> Catalog::find_device(std::string_view name) const {
  const auto known = std::ranges::find(devices_, name);
  if (known == devices_.end()) return std::nullopt;
  return static_cast<DeviceId>(known - devices_.begin());
}

}  // namespace memgauge
