#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/ids.hpp"

namespace memgauge {

/// A stack is its innermost frame plus the stack of its caller.
struct Frame {
  StackId caller = StackId::none;
  TextId file = TextId::none;
  TextId function = TextId::none;
  std::uint32_t line = 0;

  bool operator==(const Frame&) const = default;
};

enum class Phase : std::uint8_t { none, forward, backward, optimizer };

/// What a block was found to be, some time after its allocation.
enum class Use : std::uint8_t { unknown, parameter, gradient, optimizer_state, buffer, workspace };

/// Everything about an allocation that tends to repeat, so that an event can name it by number.
/// The stage is no part of it: a line that leaks is one leak, whatever each epoch is called.
struct Site {
  DeviceId device = DeviceId::process;
  StackId stack = StackId::none;
  Phase phase = Phase::none;
  bool without_gradients = false;
  /// Host memory that is mapped from a file or shared with other processes.
  bool shared = false;
  /// The block existed before the probes attached.
  bool adopted = false;
  std::uint64_t stream = 0;
  std::uint64_t pool_high = 0;
  std::uint64_t pool_low = 0;
  /// The innermost module: the metadata key that holds its name.
  TextId module = TextId::none;
  /// In a backward pass, the stack of the forward operation that is being differentiated.
  StackId origin = StackId::none;
  Use use = Use::unknown;

  bool operator==(const Site&) const = default;
};

/// How large a table of stacks, sites or modules may get. It grows with the program's live blocks,
/// each of which may have a site of its own in every phase, but not with the program's age.
constexpr std::size_t table_limit(std::size_t base, std::size_t most_live_blocks) {
  constexpr std::size_t entries_per_block = 4;
  return base + (entries_per_block * most_live_blocks);
}

/// Interns the texts, stacks, sites and devices that events refer to. Nothing is ever removed.
class Catalog {
 public:
  static constexpr std::size_t max_devices = 256;

  Catalog();
  Catalog(const Catalog&) = delete;  // `text_ids_` points into `texts_`.
  Catalog& operator=(const Catalog&) = delete;
  Catalog(Catalog&&) noexcept = default;
  Catalog& operator=(Catalog&&) = default;
  ~Catalog() = default;

  TextId intern(std::string_view text);
  StackId intern(const Frame& frame);
  SiteId intern(const Site& site);
  /// Throws Error past `max_devices`.
  DeviceId intern_device(std::string_view name);

  [[nodiscard]] std::optional<TextId> find(std::string_view text) const;
  [[nodiscard]] std::optional<StackId> find(const Frame& frame) const;
  [[nodiscard]] std::optional<SiteId> find(const Site& site) const;
  [[nodiscard]] std::size_t text_count() const { return texts_.size(); }
  [[nodiscard]] std::size_t frame_count() const { return frames_.size(); }
  [[nodiscard]] std::size_t site_count() const { return sites_.size(); }
  [[nodiscard]] std::optional<DeviceId> find_device(std::string_view name) const;

  const std::string& operator[](TextId id) const { return texts_[index_of(id)]; }
  const Frame& operator[](StackId id) const { return frames_[index_of(id)]; }
  const Site& operator[](SiteId id) const { return sites_[index_of(id)]; }
  const std::string& operator[](DeviceId id) const { return devices_[index_of(id)]; }

 private:
  struct Hash {
    std::size_t operator()(const Frame& frame) const;
    std::size_t operator()(const Site& site) const;
  };

  std::deque<std::string> texts_;
  std::vector<Frame> frames_;
  std::vector<Site> sites_;
  std::vector<std::string> devices_;
  tsl::robin_map<std::string_view, TextId> text_ids_;
  tsl::robin_map<Frame, StackId, Hash> stack_ids_;
  tsl::robin_map<Site, SiteId, Hash> site_ids_;
};

}  // namespace memgauge
