#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ledger/history.hpp"
#include "memgauge/report.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {

/// The metadata of one device, or of the process.
class MetadataReader {
 public:
  MetadataReader(LedgerView source, DeviceId device)
      : catalog_(&source.catalog), device_(&source.ledger.device(device)) {}

  [[nodiscard]] std::optional<std::string> text(std::string_view key) const {
    return std::optional<std::string>(find_metadata(*catalog_, *device_, key));
  }

  [[nodiscard]] bool has(std::string_view key) const { return text(key).has_value(); }

  template <class Number>
  [[nodiscard]] std::optional<Number> number(std::string_view key) const {
    return parse_number<Number>(text(key).value_or(""));
  }

  /// The entries whose keys start with `prefix`, by the rest of their keys.
  [[nodiscard]] Reasons with_prefix(std::string_view prefix) const {
    Reasons found;
    for (const auto& [key, value] : device_->metadata) {
      const std::string& name = (*catalog_)[key];
      if (name.starts_with(prefix)) found[name.substr(prefix.size())] = (*catalog_)[value];
    }
    return found;
  }

 private:
  const Catalog* catalog_;
  const DeviceState* device_;
};

}  // namespace memgauge::analysis
