#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "analysis/metadata_reader.hpp"
#include "analysis/user_code.hpp"

namespace memgauge::analysis {

using SiteAmount = std::pair<SiteId, std::uint64_t>;

/// One process's catalog and ledger, with the look-ups that findings have in common.
class ProcessView {
 public:
  explicit ProcessView(LedgerView source) : source_(source), user_code_(source) {}

  [[nodiscard]] const Catalog& catalog() const { return source_.catalog; }
  [[nodiscard]] const LedgerState& state() const { return source_.ledger.state(); }
  [[nodiscard]] const DeviceState& device(DeviceId id) const { return source_.ledger.device(id); }
  [[nodiscard]] MetadataReader metadata(DeviceId id = DeviceId::process) const {
    return {source_, id};
  }
  [[nodiscard]] std::vector<DeviceId> used_devices() const;
  /// Empty if it was never read.
  [[nodiscard]] const Curve& gauge(event::Gauge gauge) const;
  UserCode& user_code() { return user_code_; }

  /// What the allocator may take: the capacity, less what others held at the last reading, and
  /// within the memory fraction.
  [[nodiscard]] std::optional<std::uint64_t> usable_capacity(DeviceId id) const;

  /// The time for each step or round, over the later half of a device's curve.
  [[nodiscard]] std::optional<double> seconds_per(std::uint64_t Sample::* clock, DeviceId id) const;
  /// Its first and last round: those of the whole run, or in a notebook, of the cell with the most.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> longest_loop() const;
  /// Since the recording began.
  [[nodiscard]] double seconds_at(Time time) const;

  /// The line that ran, as a traceback would give it.
  std::optional<SourceLine> line_of(SiteId site);
  /// The same, but for a backward pass, the forward line that caused the work.
  StackId cause_of(SiteId site);
  /// Whether one of the stack's frames is a library's whose import path and function start so.
  bool runs(StackId stack, std::string_view path, std::string_view function = {});
  /// The user's line in the traceback of the exception that ended the process.
  [[nodiscard]] std::optional<SourceLine> exception_line() const;
  /// The same in any text of that form.
  [[nodiscard]] std::optional<SourceLine> users_line_in(std::string_view lines) const;
  [[nodiscard]] std::optional<std::string> module_of(SiteId site) const;
  Place place_of(const Moment& moment);

  /// Summed by `cause_of`'s line, largest first.
  std::vector<LineBytes> by_line(std::span<const SiteAmount> amounts);

  [[nodiscard]] Finding new_finding(Kind kind, Severity severity, DeviceId device) const;

 private:
  LedgerView source_;
  UserCode user_code_;
};

/// Adds the first few lines as evidence.
void list_lines(Finding& finding, const std::string& label, std::span<const LineBytes> lines);

}  // namespace memgauge::analysis
