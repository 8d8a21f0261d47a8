#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "memgauge/report.hpp"
#include "recorder/event_stream.hpp"
#include "recorder/forward_log.hpp"
#include "tracking/record.hpp"

namespace memgauge::recorder {

/// Turns the tracker's numbers for stacks and stages into the catalog's stacks, modules and sites.
/// Needs the event stream's lock.
class SiteTable {
 public:
  explicit SiteTable(EventStream& events) : events_(&events) {}

  void add(const tracking::NewStack& stack);
  void add(const tracking::NewStage& stage);
  void add(const tracking::NodesCreated& nodes);
  void add(const tracking::BackwardCall& call) { backward_stack_ = stack_of(call.site); }

  /// Completes what the allocator knew of `site`.
  SiteId find(const tracking::CallSite& where, Site site);

  /// A stack of that one line, or none.
  StackId frame_of(const std::optional<SourceLine>& line);

  [[nodiscard]] TextId path_of(tracking::StageNumber stage) const {
    return paths_[index_of(stage)];
  }

  /// The metadata key under which a module is named. None once there are too many.
  TextId module_key(std::uint64_t address, std::string_view type);
  [[nodiscard]] std::size_t module_count() const { return module_count_; }

 private:
  struct Stack {
    StackId id{};
    /// The innermost module's key.
    TextId module{};
    /// The site last used with this stack, which is nearly always the next one too.
    SiteId last_site{};
    /// The same frames on top of the stack of a `backward()` call, and that stack.
    StackId on_backward{};
    StackId backward{};
  };

  StackId stack_of(const tracking::CallSite& where);
  StackId intern(StackId caller, std::string_view file, std::string_view function,
                 std::uint32_t line);
  SiteId intern(Site site, SiteId latest);
  /// Whether a table of `count` entries may take another. The first refusal is noted.
  bool may_grow(std::size_t count, std::size_t base);

  EventStream* events_;
  /// By the tracker's numbers.
  std::vector<Stack> stacks_{Stack{}};
  std::vector<TextId> paths_{TextId::none};
  /// Of the latest `backward()` call, on whose behalf autograd's threads allocate.
  StackId backward_stack_{};
  /// Each thread numbers its own nodes. Those that checkpointing makes in a backward pass, on
  /// autograd's threads, would collide with the program's.
  ForwardLog forward_;
  ForwardLog recomputed_;
  std::unordered_map<std::uint64_t, TextId> modules_;
  std::size_t module_count_ = 0;
  bool has_refused_ = false;
};

}  // namespace memgauge::recorder
