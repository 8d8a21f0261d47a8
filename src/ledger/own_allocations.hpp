#pragma once

#include <deque>
#include <map>
#include <variant>

#include "ledger/ledger.hpp"

namespace memgauge {

/// The blocks that are allocated from some moment on, and no others, so that its figures do not
/// depend on what ran before. For that it also counts requested bytes, since a cached block may be
/// larger, and leaves out cuBLAS's workspaces, which only their first user allocates.
class OwnAllocations {
 public:
  OwnAllocations(const Catalog& catalog, const Ledger& whole);

  void add(const event::Allocate& event);
  void add(const event::Free& event);
  void add(const event::Reassign& event);
  void add(const event::Totals& event);
  void add(const event::Metadata& event) { ledger_.apply(0, event); }

  const Ledger& ledger();
  [[nodiscard]] bool is_live(BlockId block);
  /// For a device that has only counters: how far they have risen.
  [[nodiscard]] std::uint64_t rise_of(DeviceId device) const;

 private:
  void apply_all_but(std::size_t count);

  const Catalog* catalog_;
  Ledger ledger_;
  /// A block is known to be a workspace only a few events after its allocation.
  std::deque<std::variant<event::Allocate, event::Free>> waiting_;
  std::map<DeviceId, Span> counted_;
};

}  // namespace memgauge
