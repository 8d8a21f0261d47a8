#include "monitor/inspection_scheduler.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "analysis/findings/baseline_rise.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/library_options.hpp"
#include "analysis/wording.hpp"
#include "model/kinds.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "monitor/keeping_line.hpp"
#include "system/warning.hpp"

namespace memgauge::monitor {
namespace {

using analysis::GrowthKind;

std::atomic<void (*)()> safe_point_request{nullptr};

/// The first steps make the gradients and the optimizer's state, so they are always looked at.
constexpr std::uint64_t first_steps = 3;
constexpr std::uint64_t most_early_classifications = 4 * first_steps;
/// Later inspections come as the run has grown by a sixteenth, and at least once a second.
constexpr std::uint64_t rounds_per_added_pause = 16;
constexpr Time longest_pause = 1'000'000;
/// A search that found no holder is repeated when the growth is this many times as large.
constexpr std::uint64_t growth_before_new_search = 4;
constexpr std::uint64_t first_forks = 16;
constexpr std::uint64_t most_failures = 8;
constexpr std::uint64_t most_searches = 8;
constexpr std::uint64_t most_growing_blocks = 50'000;
constexpr std::uint64_t most_host_searches = 4;
constexpr std::uint64_t most_prompt_discoveries = 8;
constexpr std::uint64_t rises_before_search = 6;
constexpr std::uint64_t smallest_searched_bytes = 8 * mib;
constexpr std::uint64_t smallest_searched_host_gain = 24 * mib;

std::optional<SourceLine> find_line_of(event::Hold how, std::string_view name,
                                       std::string_view variable,
                                       std::span<const SourceLine> anchors) {
  if (how == event::Hold::hooks) return find_keeping_line(anchors, variable, registers_hook);
  if (how == event::Hold::loader) {
    const auto line = find_keeping_line(anchors, "prefetch_factor", mentions);
    return line ? line : find_keeping_line(anchors, variable, calls);
  }
  if (const analysis::Registry* const registry = analysis::find_registry(name)) {
    for (const std::string_view function : registry->filled_by) {
      if (auto line = find_keeping_line(anchors, function, calls)) return line;
    }
  }
  return find_keeping_line(anchors, variable, how == event::Hold::dataset ? assigns_to : adds_to);
}

std::string describe(const Finding& finding) {
  std::string text = finding.rank ? "rank " + std::to_string(*finding.rank) + ": " : "";
  text += finding.summary;
  if (finding.holder) text += "; held by `" + escaped(*finding.holder) + "`";
  if (const auto& where = finding.where) {
    text += " at " + escaped(analysis::format_place(*where));
  }
  if (!finding.holder && std::ranges::count(finding.evidence, "Held by", &Evidence::label) > 0) {
    text += "; the search for its holder gave up";
  }
  const auto deadline = std::ranges::find(finding.evidence, "Forecast", &Evidence::label);
  return deadline == finding.evidence.end() ? text : text + "; if it goes on, " + deadline->text;
}

}  // namespace

void set_safe_point_request(void (*request)()) { safe_point_request = request; }

void InspectionScheduler::request_safe_point() {
  if (auto* const request = safe_point_request.load()) request();
}

std::uint64_t InspectionScheduler::peak_count() const {
  const auto& devices = events_->ledger().state().devices;
  std::uint64_t count = 0;
  for (std::size_t i = index_of(DeviceId::cpu); i < devices.size(); ++i) {
    count += devices[i].peak_number;
  }
  return count;
}

std::uint64_t InspectionScheduler::event_count() const {
  std::uint64_t count = 0;
  for (const DeviceState& device : events_->ledger().state().devices) count += device.events;
  return count;
}

/// To look at a forked worker's objects would copy their pages, the very harm that we report.
bool InspectionScheduler::may_inspect() const {
  return events_->is_recording() && (events_->tracker().has_trained() ||
                                     !events_->metadata(DeviceId::process, metadata::forked));
}

bool InspectionScheduler::is_early() const {
  return events_->ledger().state().rounds <= first_round_ + first_steps &&
         classifications_ < most_early_classifications;
}

bool InspectionScheduler::is_due() const {
  const bool has_changed = peak_count() != peaks_seen_ ||
                           events_->ledger().state().rounds >= next_round_ ||
                           events_->now() >= began_at_ + longest_pause;
  return has_changed && (is_early() || budget_.has_credit()) && may_inspect();
}

/// Gives the tracker the terms of `is_due`, since to ask the ledger would bring its work back to
/// the program's thread. Where only the ledger knows the peaks, it is asked after `pause` at the
/// earliest.
void InspectionScheduler::plan_next(std::chrono::nanoseconds pause) {
  const auto after = [this](auto wait) {
    return events_->now() + static_cast<Time>(wait / std::chrono::microseconds(1));
  };
  tracking::InspectionPlan plan;
  if (!may_inspect()) {
    plan.earliest = tracking::InspectionPlan::never;
  } else if (!is_early()) {
    plan.earliest = after(budget_.time_until_credit());
    plan.rounds = saturating_sub(next_round_, events_->ledger().state().rounds);
    plan.latest = peak_count() == peaks_seen_ ? began_at_ + longest_pause : 0;
    plan.latest_without_totals = std::min(plan.latest, after(pause));
  }
  events_->tracker().plan_inspection(plan);
}

void InspectionScheduler::expect_new_tensors() {
  const std::scoped_lock lock(*events_);
  peaks_seen_ = 0;
  plan_next({});
}

std::optional<InspectionRequest> InspectionScheduler::begin(InspectionReason reason,
                                                            ErrorInHand error) {
  const bool is_routine = reason == InspectionReason::routine;
  if (is_routine && !events_->tracker().is_inspection_due()) return std::nullopt;
  const auto [has_failed, is_at_peak] = events_->tracker().begin_inspection();
  const std::chrono::nanoseconds cpu_time = system::thread_cpu_time();
  const std::scoped_lock lock(*events_);
  if (has_failed && is_routine && ++failures_ <= most_failures) reason = InspectionReason::failure;
  if (reason == InspectionReason::routine && !is_at_peak ? !is_due() : !may_inspect()) {
    plan_next(system::CpuBudget::pause_for(system::thread_cpu_time() - cpu_time));
    return std::nullopt;
  }
  began_at_ = events_->now();
  cpu_time_at_begin_ = cpu_time;
  is_ending_ = reason != InspectionReason::routine;
  const std::uint64_t rounds = events_->ledger().state().rounds;
  next_round_ = rounds + 1 + (saturating_sub(rounds, first_round_) / rounds_per_added_pause);

  InspectionRequest request;
  const bool has_new_modules = std::exchange(modules_seen_, events_->sites().module_count()) !=
                               events_->sites().module_count();
  request.classify = std::exchange(peaks_seen_, peak_count()) != peak_count() || has_new_modules ||
                     rounds <= first_round_ + first_steps;
  // A program that makes modules as it goes would never stop being searched for them.
  const bool is_prompt = has_new_modules && ++discoveries_ <= most_prompt_discoveries;
  request.discover = request.classify && (std::has_single_bit(++classifications_) || is_prompt ||
                                          reason != InspectionReason::routine);
  // By the time the program ends, its handlers may have changed what an earlier look saw.
  const bool at_failure =
      is_ending_ && error.is_out_of_memory &&
      (error.is_new || (!is_routine && !events_->ledger().state().failure_inventory));
  takes_inventory_ = at_failure || (is_at_peak && !is_ending_ && !has_failed);
  if (takes_inventory_) {
    request.inventory = list_live_blocks(*events_, at_failure);
    request.classify = request.discover = true;
  }
  analysis::ProcessView view({events_->catalog(), events_->ledger()});
  choose_growing_blocks(view, reason, request);
  request.host_holders = wants_host_holders(view);
  seeks_tensors_ = !request.growing_blocks.empty();
  seeks_host_memory_ = request.host_holders;
  return request;
}

void InspectionScheduler::choose_growing_blocks(analysis::ProcessView& view,
                                                InspectionReason reason,
                                                InspectionRequest& request) {
  const bool is_routine = reason == InspectionReason::routine;
  if (is_routine && searches_ >= most_searches) return;
  std::set<SiteId> sites;
  for (const DeviceId device : view.used_devices()) {
    for (const analysis::Growth& growth : analysis::measure_growth(view, device)) {
      const bool is_known = growth.holder && !provisional_.contains(growth.holder->site);
      if (is_known || growth.sites.empty() || growth.kept < smallest_searched_bytes ||
          growth.kind == GrowthKind::larger_steps || (growth.holder && growth.stretch.is_past)) {
        continue;
      }
      const SiteId largest =
          std::ranges::max(growth.sites, {}, &analysis::SiteAmount::second).first;
      const bool is_ripe =
          growth.rises >= rises_before_search && growth.kind != GrowthKind::recurring;
      if (is_routine && (!is_ripe || growth.kept < growth_before_new_search * searched_[largest]))
        continue;
      searched_[largest] = growth.kept;
      for (const auto& [site, gained] : growth.sites) sites.insert(site);
    }
  }
  if (sites.empty()) return;
  ++searches_;
  const auto for_each_growing_block = [&](auto visit) {
    events_->devices().for_each_live_block([&](std::uint64_t address, const Block& block) {
      if (sites.contains(block.site)) visit(address, block);
    });
  };
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  for_each_growing_block([&](std::uint64_t /*address*/, const Block& block) {
    ++count;
    bytes += block.size;
  });
  // Of very many blocks a sample will do. Each stands for those that were passed over before it.
  const std::uint64_t least_weight = count > most_growing_blocks ? bytes / most_growing_blocks : 0;
  std::uint64_t weight = 0;
  for_each_growing_block([&](std::uint64_t address, const Block& block) {
    weight += block.size;
    if (weight < least_weight) return;
    request.growing_blocks[address] = {block.site, block.size, std::exchange(weight, 0)};
  });
}

/// Which holder grows shows only between two searches.
bool InspectionScheduler::wants_host_holders(const analysis::ProcessView& view) {
  if (host_searches_ >= most_host_searches) return false;
  const std::uint64_t rounds = view.state().rounds;
  const auto baseline =
      analysis::steady_rise(view.gauge(event::Gauge::other_anonymous), &Sample::round,
                            std::min(first_round_, rounds), rounds);
  if (!baseline ||
      baseline->gain() < std::max(smallest_searched_host_gain, 2 * host_gain_searched_)) {
    return false;
  }
  ++host_searches_;
  host_gain_searched_ = baseline->gain();
  return true;
}

void InspectionScheduler::record_tensors(const InspectionResult& found) {
  std::vector<TextId> keys;
  keys.reserve(found.modules.size());
  for (const ModuleSeen& module : found.modules) {
    const TextId key = keys.emplace_back(events_->sites().module_key(module.address, module.type));
    if (key != TextId::none)
      events_->set_metadata(DeviceId::process, events_->catalog()[key], module.name);
  }
  modules_seen_ = events_->sites().module_count();
  if (found.trains) events_->set_metadata(DeviceId::process, metadata::trains, "1");
  for (const TensorSeen& tensor : found.tensors) {
    events_->devices().assign_use(tensor.address, tensor.use,
                                  tensor.module ? keys.at(*tensor.module) : TextId::none);
  }
  if (!found.inventory) return;
  std::unordered_map<TextId, ModuleState> states;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (keys[i] != TextId::none) states[keys[i]] = found.modules[i].state;
  }
  record_inventory(*events_, *found.inventory, states);
}

/// Each costs a reading of the source, so it is recorded again only when it has doubled.
void InspectionScheduler::record_settings(const InspectionResult& found) {
  constexpr std::size_t most_settings = 64;
  for (const HolderSeen& setting : found.settings) {
    if (settings_.size() >= most_settings && !settings_.contains(setting.name)) continue;
    std::uint64_t& recorded = settings_[setting.name];
    if (setting.items == recorded || (setting.items < 2 * recorded && !is_ending_)) continue;
    recorded = setting.items;
    record_holder(setting, found.running);
  }
}

void InspectionScheduler::record_holder(const HolderSeen& holder, std::vector<SourceLine> anchors) {
  std::unique_lock lock(*events_);
  Catalog& catalog = events_->catalog();
  const analysis::UserCode user_code({catalog, events_->ledger()});
  std::ranges::copy_if(holder.near, std::back_inserter(anchors),
                       [&](const SourceLine& line) { return user_code.is_users(line.file); });
  std::set<StackId> seen;
  for (const auto& [site, bytes] : holder.sites) {
    for (StackId at = catalog[site].stack; at != StackId::none && seen.insert(at).second;
         at = catalog[at].caller) {
      const std::string& file = catalog[catalog[at].file];
      if (user_code.is_users(file)) anchors.push_back({file, catalog[at].line, ""});
    }
  }
  lock.unlock();
  const auto line =
      holder.line ? holder.line : find_line_of(holder.how, holder.name, holder.variable, anchors);
  lock.lock();
  event::Held held{
      SiteId::none,      catalog.intern(holder.name),    holder.how, holder.bytes, holder.items,
      holder.most_items, events_->sites().frame_of(line)};
  if (holder.sites.empty()) events_->emit(held);
  for (const auto& [site, bytes] : holder.sites) {
    held.site = site;
    provisional_.erase(site);
    if (holder.is_provisional) provisional_.insert(site);
    events_->emit(held);
  }
}

void InspectionScheduler::record_ending_of_search(std::string_view key,
                                                  std::optional<std::uint64_t> gave_up_after) {
  if (!gave_up_after && !events_->metadata(DeviceId::process, key)) return;
  events_->set_metadata(DeviceId::process, key,
                        gave_up_after ? std::to_string(*gave_up_after) : "");
}

void InspectionScheduler::finish(const InspectionResult& found) {
  // A site goes to the holder that is recorded last, and the largest comes first.
  for (std::size_t i = found.holders.size(); i-- > 0;) {
    record_holder(found.holders[i], found.running);
  }
  record_settings(found);
  std::unique_lock lock(*events_);
  record_tensors(found);
  if (seeks_tensors_) record_ending_of_search(metadata::search_gave_up, found.search_gave_up_after);
  if (seeks_host_memory_)
    record_ending_of_search(metadata::host_search_gave_up, found.host_search_gave_up_after);
  analysis::ProcessView view({events_->catalog(), events_->ledger()});
  // Then it is too late to warn, and the report is about to say it all.
  const std::vector<Finding> findings =
      is_ending_ ? std::vector<Finding>{} : analysis::examine_live(view);
  if (!findings.empty())
    events_->set_metadata(DeviceId::process, metadata::was_warned, std::to_string(events_->now()));
  if (!seeks_tensors_ && !seeks_host_memory_ && !takes_inventory_)
    budget_.spend(system::thread_cpu_time() - cpu_time_at_begin_);
  plan_next({});
  lock.unlock();
  for (const Finding& finding : findings) {
    system::warn_once(std::string(kind_names.at(index_of(finding.kind))) + finding.device,
                      describe(finding));
  }
}

void InspectionScheduler::record_uses(const InspectionResult& found) {
  const std::scoped_lock lock(*events_);
  record_tensors(found);
}

void InspectionScheduler::begin_cell(std::string_view name) {
  const std::scoped_lock lock(*events_);
  events_->emit(event::CellBegin{events_->catalog().intern(name)});
  events_before_cell_ = event_count();
  next_round_ = first_round_ = events_->ledger().state().rounds;
  classifications_ = failures_ = searches_ = discoveries_ = peaks_seen_ = 0;
  searched_.clear();
  // If the same lines grow again, another variable may hold them this time.
  for (const auto& [site, held] : events_->ledger().state().holders) provisional_.insert(site);
  plan_next({});
}

bool InspectionScheduler::has_cell_allocated() {
  const std::scoped_lock lock(*events_);
  peaks_seen_ = 0;  // Its models need not have set a new peak.
  return event_count() != events_before_cell_;
}

void InspectionScheduler::end_cell(std::string_view exception, bool ran_out) {
  const std::scoped_lock lock(*events_);
  events_->emit(event::CellEnd{events_->catalog().intern(exception), ran_out});
}

bool InspectionScheduler::wants_dataset() {
  const std::scoped_lock lock(*events_);
  ++forks_;
  return events_->is_recording() && (forks_ <= first_forks || std::has_single_bit(forks_));
}

bool InspectionScheduler::is_users_file(std::string_view file) {
  const std::scoped_lock lock(*events_);
  return analysis::UserCode({events_->catalog(), events_->ledger()}).is_users(file);
}

}  // namespace memgauge::monitor
