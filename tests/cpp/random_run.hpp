#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "ledger/block_numbers.hpp"
#include "ledger/state.hpp"
#include "model/catalog.hpp"
#include "model/event.hpp"

namespace memgauge::testing {

/// An endless, seeded stream of valid events of every kind.
class RandomRun {
 public:
  RandomRun(Catalog& catalog, unsigned seed)
      : catalog_(&catalog),
        random_(seed),
        devices_{DeviceId::cpu, catalog.intern_device("cuda:0"), catalog.intern_device("cuda:1")} {}

  Event next() {
    const std::uint64_t choice = below(100);
    if (choice < 42 || live_.empty()) return allocate();
    if (choice < 80) return event::Free{retire(take(live_))};
    if (choice < 83) return event::Free{pending_.emplace_back(take(live_)), true};
    if (choice < 87 && !pending_.empty()) return event::Reusable{retire(take(pending_))};
    if (choice < 90) {
      return event::StageBegin{open_.emplace_back(static_cast<StageId>(++stages_)), word()};
    }
    if (choice < 95 && !open_.empty()) return event::StageEnd{take(open_)};
    return rare_event();
  }

 private:
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  TextId word() { return catalog_->intern("word" + std::to_string(below(4))); }
  DeviceId gpu() { return devices_[1 + below(2)]; }

  template <class Item>
  Item take(std::vector<Item>& items) {
    std::swap(items[below(items.size())], items.back());
    const Item item = items.back();
    items.pop_back();
    return item;
  }

  BlockId retire(BlockId block) {
    numbers_.give_back(block);
    return block;
  }

  SiteId site(DeviceId device, Use use = Use::unknown) {
    StackId stack = StackId::none;
    for (std::uint64_t depth = below(3); depth > 0; --depth) {
      stack = catalog_->intern(Frame{stack, word(), word(), static_cast<std::uint32_t>(below(2))});
    }
    return catalog_->intern(Site{.device = device,
                                 .stack = stack,
                                 .stream = below(2) << 40U,
                                 .module = use == Use::unknown ? TextId::none : word(),
                                 .use = use});
  }

  event::Allocate allocate() {
    const DeviceId device = devices_[below(3)];
    const std::uint64_t requested = 1 + (below(6) << below(30));
    const std::uint64_t address = below(50) == 0 ? random_() : below(1U << 30U) * 512;
    grown_to(device_of_, live_.emplace_back(numbers_.take())) = device;
    return {live_.back(),    device,    site(device), device == DeviceId::cpu ? 0 : address,
            requested + 511, requested, word()};
  }

  Event rare_event() {
    const DeviceId device = gpu();
    switch (below(17)) {
      case 11:
        return event::Iteration{};
      case 12:
        return event::Reassign{live_.back(),
                               site(device_of_[index_of(live_.back())], Use::gradient)};
      case 13:
        return event::Collected{live_.back(), below(3)};
      case 14:
        return event::Held{below(4) == 0 ? SiteId::none : site(device),
                           word(),
                           event::Hold::views,
                           below(1U << 30U),
                           below(9),
                           below(99),
                           StackId::none};
      case 15:
        return event::HostRead{static_cast<event::Gauge>(below(3)), below(1U << 30U)};
      case 10:
        return event::DriverRead{device, 1U << 30U, below(1U << 30U), below(1U << 20U)};
      case 0:
        return event::StreamUse{live_.back(), below(9)};
      case 1:
        return event::SegmentAdd{device, site(device), below(64) << 21U, 1U << 21U, below(2) == 0};
      case 2:
        return event::SegmentRemove{device, below(64) << 21U, 1U << 20U};
      case 3:
        return event::OutOfMemory{device, site(device), below(1U << 30U), below(99), word()};
      case 4:
        return event::CacheRelease{site(DeviceId::process), below(999), 0, below(3)};
      case 5:
        return event::Pool{device, event::PoolAction::end, below(3), below(3)};
      case 6:
        return event::Totals{DeviceId::host, {below(1U << 30U), 0}, {below(1U << 31U), 0}};
      case 7:
        return event::Retries{device, below(3)};
      case 8:
        return event::Metadata{device, word(), word()};
      default:
        return event::Step{};
    }
  }

  Catalog* catalog_;
  std::mt19937_64 random_;
  std::vector<DeviceId> devices_, device_of_;
  BlockNumbers numbers_;
  std::vector<BlockId> live_, pending_;
  std::vector<StageId> open_;
  std::uint64_t stages_ = 0;
};

}  // namespace memgauge::testing
