#pragma once

#include <tsl/robin_map.h>

#include <vector>

#include "analysis/timeline/leaked_sites.hpp"
#include "ledger/history.hpp"
#include "model/category.hpp"

namespace memgauge::analysis {

/// Tells what a block is at the moment of its allocation. A recording says so only later, when a
/// step ends, so this learns from the recording's start what such allocations turn out to be.
class UsePredictor {
 public:
  void learn(const History& history, const Event& event);

  /// The block's site, with the use that is expected of it.
  [[nodiscard]] Site predict(const Catalog& catalog, const Block& block) const;

 private:
  static std::uint64_t key_of(const Site& site, std::uint64_t size) {
    return hash_of(site.device, site.stack, site.origin, size);
  }

  tsl::robin_map<std::uint64_t, Use> learnt_;
};

/// Each device's live bytes by category, event by event.
class LiveCategories {
 public:
  LiveCategories(UsePredictor uses, LeakedSites leaks)
      : uses_(std::move(uses)), leaks_(std::move(leaks)) {}

  void restart(const History& history);
  void see(const History& history, const Event& event);

  [[nodiscard]] Parts parts_of(DeviceId device) const;
  [[nodiscard]] std::uint64_t leaked_on(DeviceId device) const;
  LeakedSites& leaks() { return leaks_; }
  [[nodiscard]] Category category_of(const LedgerState& state, const Block& block) const;

 private:
  /// A Category, or this for what a backward pass made: temporary during it, gradients after it.
  static constexpr std::uint8_t from_backward = index_of(Category::leaked) + 1;

  struct Sums {
    std::array<std::uint64_t, from_backward + 1> bytes{};
    Category backward_is = Category::gradients;
  };

  void add(const History& history, BlockId id);
  void remove(const History& history, BlockId id);

  UsePredictor uses_;
  LeakedSites leaks_;
  /// By DeviceId and BlockId.
  std::vector<Sums> sums_;
  std::vector<std::uint8_t> slots_;
};

}  // namespace memgauge::analysis
