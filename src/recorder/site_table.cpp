#include "recorder/site_table.hpp"

#include <string>
#include <utility>

#include "model/metadata.hpp"
#include "recorder/cell_sources.hpp"

namespace memgauge::recorder {
namespace {

// For `table_limit`: what a program with few live blocks may have.
constexpr std::size_t base_modules = 8'000;
constexpr std::size_t base_frames = 30'000;
constexpr std::size_t base_sites = 16'000;

}  // namespace

bool SiteTable::may_grow(std::size_t count, std::size_t base) {
  if (count < table_limit(base, events_->ledger().state().most_blocks_in_use)) return true;
  if (!std::exchange(has_refused_, true)) {
    events_->set_metadata(
        DeviceId::process, std::string(metadata::notice_prefix) + "sites",
        "the program keeps allocating from new places; the later ones are counted without lines");
  }
  return false;
}

/// Gives `caller` if there is no room for the frame.
StackId SiteTable::intern(StackId caller, std::string_view file, std::string_view function,
                          std::uint32_t line) {
  Catalog& catalog = events_->catalog();
  const auto file_id = catalog.find(file);
  const auto function_id = catalog.find(function);
  if (file_id && function_id) {
    if (const auto known = catalog.find(Frame{caller, *file_id, *function_id, line})) return *known;
  }
  if (!may_grow(catalog.frame_count(), base_frames)) return caller;
  record_cell_line(*events_, file, line);
  return catalog.intern(Frame{caller, catalog.intern(file), catalog.intern(function), line});
}

StackId SiteTable::frame_of(const std::optional<SourceLine>& line) {
  if (!line) return StackId::none;
  record_cell_line(*events_, line->file, line->line);
  Catalog& catalog = events_->catalog();
  return catalog.intern(Frame{{}, catalog.intern(line->file), {}, line->line});
}

void SiteTable::add(const tracking::NewStack& stack) {
  Stack& added = grown_to(stacks_, stack.number) = {};
  for (std::size_t i = stack.frames.size(); i-- > 0;) {
    const tracking::FrameText& frame = stack.frames[i];
    const StackId deeper = intern(added.id, frame.file, frame.function, frame.line);
    if (std::exchange(added.id, deeper) == deeper) break;
    if (frame.module != 0) added.module = module_key(frame.module, frame.module_type);
  }
  added.on_backward = added.id;
}

void SiteTable::add(const tracking::NewStage& stage) {
  grown_to(paths_, stage.number) = events_->catalog().intern(stage.path);
  if (!stage.is_overflow) return;
  events_->set_metadata(DeviceId::process, std::string(metadata::notice_prefix) + "stage_names",
                        "stages past the first 4,096 names are listed together as (other)");
}

void SiteTable::add(const tracking::NodesCreated& nodes) {
  (nodes.in_backward ? recomputed_ : forward_)
      .add(nodes.first, nodes.end, stack_of(nodes.site),
           stacks_[index_of(nodes.site.stack)].module);
}

StackId SiteTable::stack_of(const tracking::CallSite& where) {
  Stack& stack = stacks_[index_of(where.stack)];
  if (!where.on_backward_thread) return stack.id;
  if (std::exchange(stack.backward, backward_stack_) == backward_stack_) return stack.on_backward;
  const Catalog& catalog = events_->catalog();
  std::vector<Frame> frames;
  for (StackId at = stack.id; at != StackId::none; at = catalog[at].caller)
    frames.push_back(catalog[at]);
  stack.on_backward = backward_stack_;
  for (std::size_t i = frames.size(); i-- > 0;) {
    const Frame& frame = frames[i];
    const StackId deeper =
        intern(stack.on_backward, catalog[frame.file], catalog[frame.function], frame.line);
    if (std::exchange(stack.on_backward, deeper) == deeper) break;
  }
  return stack.on_backward;
}

SiteId SiteTable::intern(Site site, SiteId latest) {
  Catalog& catalog = events_->catalog();
  // All of a backward pass has one stack, but meets its sites in the order in which they were made.
  const auto next = static_cast<SiteId>(index_of(latest) + 1);
  if (index_of(next) < catalog.site_count() && catalog[next] == site) return next;
  if (const auto known = catalog.find(site)) return *known;
  if (!may_grow(catalog.site_count(), base_sites)) {
    site.stack = site.origin = StackId::none;
    site.module = TextId::none;
  }
  return catalog.intern(site);
}

SiteId SiteTable::find(const tracking::CallSite& where, Site site) {
  Stack& stack = stacks_[index_of(where.stack)];
  site.stack = stack_of(where);
  site.module = stack.module;
  site.phase = where.phase;
  site.without_gradients = where.without_gradients;
  if (where.differentiates) {
    const ForwardLog::Entry* made =
        where.in_nested_backward ? recomputed_.find(where.node) : nullptr;
    if (made == nullptr) made = forward_.find(where.node);
    site.origin = made == nullptr ? StackId::none : made->stack;
    site.module = site.origin == StackId::none ? TextId::none : made->module;
  }
  if (events_->catalog()[stack.last_site] != site) stack.last_site = intern(site, stack.last_site);
  return stack.last_site;
}

TextId SiteTable::module_key(std::uint64_t address, std::string_view type) {
  Catalog& catalog = events_->catalog();
  if (const auto known = modules_.find(address); known != modules_.end()) {
    // The address may have passed to another module.
    const std::string_view key = catalog[known->second];
    if (key.substr(key.find(' ') + 1) == type) return known->second;
  }
  if (!may_grow(module_count_, base_modules)) return TextId::none;
  return modules_[address] =
             catalog.intern(std::string(metadata::module_prefix) + std::to_string(++module_count_) +
                            " " + std::string(type));
}

}  // namespace memgauge::recorder
