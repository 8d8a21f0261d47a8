#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "memgauge/report.hpp"
#include "recorder/process_stream.hpp"

// An inventory says of each live block on a GPU what tensor it is, and what keeps it alive.
namespace memgauge::monitor {

struct InventoryRequest {
  struct LiveBlock {
    SiteId site{};
    std::uint64_t requested = 0;
    Use use{};
    /// It was allocated before this round.
    bool is_earlier = false;
  };

  bool at_failure = false;
  /// Somebody has asked what is alive, so every block is worth a name, and a longer search.
  bool is_thorough = false;
  /// Tensors on this device count even if no hook has seen their blocks.
  std::string takes_unlisted_on;
  /// There may be many such, as when memgauge was imported after they were made.
  bool expects_unlisted = false;
  std::uint64_t bytes = 0;
  /// By address.
  std::unordered_map<std::uint64_t, LiveBlock> blocks;
};

/// The texts of an event::TensorGroup.
struct BlockSeen {
  std::string type;
  std::string made_by;
  std::string left;
  std::string right;
  std::string saved_for;
  event::Retention retention{};
  std::string holder;
  std::optional<SourceLine> kept_at;
  std::uint32_t last_read = 0;
  bool is_untrained = false;
};

struct OperandSeen {
  std::string name;
  std::string type;
  bool is_read = false;
};

struct ModuleState {
  bool in_eval_mode = false;
  bool asks_for_checkpointing = false;
};

struct InventorySeen {
  bool at_failure = false;
  bool has_optimizer = false;
  bool backward_follows = false;
  std::optional<SourceLine> optimizer_line;
  std::optional<SourceLine> eval_line;
  /// By address.
  std::unordered_map<std::uint64_t, BlockSeen> blocks;
  std::vector<OperandSeen> operands;
};

// These need the event stream's lock.

InventoryRequest list_live_blocks(recorder::ProcessStream& events, bool at_failure);

/// `modules` is by the key that sites have.
void record_inventory(recorder::ProcessStream& events, const InventorySeen& seen,
                      const std::unordered_map<TextId, ModuleState>& modules);

}  // namespace memgauge::monitor
