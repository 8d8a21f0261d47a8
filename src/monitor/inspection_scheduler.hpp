#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/findings/growth.hpp"
#include "monitor/inventory_recorder.hpp"
#include "recorder/process_stream.hpp"
#include "system/cpu_budget.hpp"

// What only the program's own objects can say. The monitor decides when to inspect them, and the
// host language's binding does so, at a point where that is safe.
namespace memgauge::monitor {

enum class InspectionReason : std::uint8_t { routine, failure, ending };

/// The exception that the program is handling, or has ended with.
struct ErrorInHand {
  bool is_out_of_memory = false;
  /// It is not the one that the last inventory was taken for.
  bool is_new = false;
};

struct GrowingBlock {
  SiteId site{};
  std::uint64_t size = 0;
  /// The bytes that it stands for, which are more than its own in a sample.
  std::uint64_t weight = 0;
};

/// By the block's address.
using GrowingBlocks = std::unordered_map<std::uint64_t, GrowingBlock>;

struct InspectionRequest {
  /// Which blocks are parameters, gradients and optimizer state?
  bool classify = false;
  /// Look for models and optimizers that are not known yet.
  bool discover = false;
  /// What holds these blocks?
  GrowingBlocks growing_blocks;
  /// Also name what holds only a small share of them, as a list of all tensors does.
  bool wants_minor_holders = false;
  /// What holds the most host memory other than tensors?
  bool host_holders = false;
  std::optional<InventoryRequest> inventory;
};

struct ModuleSeen {
  std::uint64_t address = 0;
  std::string type;
  std::string name;
  ModuleState state{};
};

struct TensorSeen {
  std::uint64_t address = 0;
  Use use{};
  /// A position in `InspectionResult::modules`.
  std::optional<std::size_t> module;
  /// See event::TensorGroup.
  bool is_untrained = false;
};

struct HolderSeen {
  /// "trainer.outputs", and the last name in it.
  std::string name;
  std::string variable;
  event::Hold how{};
  std::uint64_t bytes = 0;
  std::uint64_t items = 0;
  std::optional<std::uint64_t> most_items;
  /// Empty for host memory other than tensors.
  std::map<SiteId, std::uint64_t> sites;
  /// Its line, or else other places to look for that.
  std::optional<SourceLine> line;
  std::vector<SourceLine> near;
  /// For a cycle: the method or attribute that closes it.
  std::string link;
  /// A later search may give a better answer.
  bool is_provisional = false;
};

struct InspectionResult {
  bool trains = false;
  bool has_optimizer = false;
  std::vector<ModuleSeen> modules;
  std::vector<TensorSeen> tensors;
  std::vector<HolderSeen> holders;
  /// Repeated hooks, and loaders.
  std::vector<HolderSeen> settings;
  std::optional<InventorySeen> inventory;
  /// The references that a search had followed, if it reached a limit before it had its answer.
  std::optional<std::uint64_t> search_gave_up_after;
  std::optional<std::uint64_t> host_search_gave_up_after;
  /// Where the user's code is running.
  std::vector<SourceLine> running;
};

/// Asks the host language to call `InspectionScheduler::begin` at its next safe point. Must take no
/// lock that a thread can hold while it allocates.
void set_safe_point_request(void (*request)());

/// Decides when to inspect the program's objects and what to look for, and records what was found.
/// Call without the event stream's lock.
class InspectionScheduler {
 public:
  explicit InspectionScheduler(recorder::ProcessStream& events) : events_(&events) {}

  /// Call from a hook, when the tracker says that an inspection is due.
  static void request_safe_point();

  /// The next inspection classifies tensors, even without a new peak.
  void expect_new_tensors();
  /// Nothing if it is not time. Otherwise `finish` must follow.
  std::optional<InspectionRequest> begin(InspectionReason reason, ErrorInHand error = {});
  /// Records the result, and warns of growth.
  void finish(const InspectionResult& found);

  /// For an inspection that somebody has asked for: records which blocks are a model's.
  void record_uses(const InspectionResult& found);

  /// A notebook may run for days, so each of its cells gets the inspections of a new program.
  void begin_cell(std::string_view name);
  /// Whether tensors have been allocated or freed since. Then the next inspection classifies them.
  bool has_cell_allocated();
  void end_cell(std::string_view exception, bool ran_out);

  /// Whether to look at the dataset of a loader that may be about to fork.
  bool wants_dataset();
  void record_holder(const HolderSeen& holder, std::vector<SourceLine> anchors);

  [[nodiscard]] bool is_users_file(std::string_view file);

 private:
  [[nodiscard]] std::uint64_t peak_count() const;
  [[nodiscard]] std::uint64_t event_count() const;
  [[nodiscard]] bool may_inspect() const;
  [[nodiscard]] bool is_early() const;
  [[nodiscard]] bool is_due() const;
  void plan_next(std::chrono::nanoseconds pause);
  void choose_growing_blocks(analysis::ProcessView& view, InspectionReason reason,
                             InspectionRequest& request);
  bool wants_host_holders(const analysis::ProcessView& view);
  void record_settings(const InspectionResult& found);
  void record_tensors(const InspectionResult& found);
  void record_ending_of_search(std::string_view key, std::optional<std::uint64_t> gave_up_after);

  /// The first steps need several inspections in a short time.
  static constexpr std::chrono::milliseconds head_start{50};

  recorder::ProcessStream* events_;

  system::CpuBudget budget_{head_start};
  Time began_at_ = 0;
  std::chrono::nanoseconds cpu_time_at_begin_{};
  bool seeks_tensors_ = false;
  bool seeks_host_memory_ = false;
  bool takes_inventory_ = false;
  bool is_ending_ = false;
  std::uint64_t peaks_seen_ = 0;
  /// Of the notebook's latest cell.
  std::uint64_t first_round_ = 0;
  std::uint64_t next_round_ = 0;
  std::uint64_t classifications_ = 0;
  std::uint64_t failures_ = 0;
  std::size_t modules_seen_ = 0;
  std::uint64_t discoveries_ = 0;
  std::uint64_t searches_ = 0;
  /// What each growth had gained when it was searched, by its largest site.
  std::map<SiteId, std::uint64_t> searched_;
  /// The sites whose holder is provisional.
  std::set<SiteId> provisional_;
  /// The `items` of each setting when it was last recorded.
  std::map<std::string, std::uint64_t> settings_;
  std::uint64_t events_before_cell_ = 0;
  std::uint64_t forks_ = 0;
  std::uint64_t host_searches_ = 0;
  std::uint64_t host_gain_searched_ = 0;
};

}  // namespace memgauge::monitor
