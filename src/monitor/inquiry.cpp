#include "monitor/inquiry.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "analysis/findings/climb.hpp"
#include "analysis/findings/findings.hpp"
#include "model/facts.hpp"
#include "model/kinds.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "monitor/keeping_line.hpp"
#include "system/warning.hpp"

namespace memgauge::monitor {
namespace {

using analysis::Course;

std::atomic<void (*)()> safe_point_request{nullptr};

/// The first steps make the gradients and the optimizer's state, so they are always looked at.
constexpr std::uint64_t first_steps = 3;
constexpr std::uint64_t first_forks = 16;
constexpr std::uint64_t most_failures = 8;
constexpr std::uint64_t most_searches = 8;
constexpr std::uint64_t most_suspects = 50'000;
constexpr std::uint64_t most_host_searches = 4;
constexpr std::uint64_t most_prompt_discoveries = 8;
constexpr std::uint64_t rises_before_search = 6;
constexpr std::uint64_t smallest_searched_bytes = 8 * mib;
constexpr std::uint64_t smallest_searched_host_gain = 24 * mib;

std::string describe(const Finding& finding) {
  std::string text = finding.rank ? "rank " + std::to_string(*finding.rank) + ": " : "";
  text += finding.summary;
  if (finding.holder) text += "; held by `" + escaped(*finding.holder) + "`";
  if (const auto& where = finding.where) {
    text += " at " + escaped(where->file.substr(where->file.rfind('/') + 1)) + ":" +
            std::to_string(where->line);
  }
  if (!finding.holder && std::ranges::count(finding.evidence, "Held by", &Evidence::label) > 0) {
    text += "; the search for its holder gave up";
  }
  const auto deadline = std::ranges::find(finding.evidence, "Deadline", &Evidence::label);
  return deadline == finding.evidence.end() ? text : text + "; if it goes on, " + deadline->text;
}

}  // namespace

void set_safe_point_request(void (*request)()) { safe_point_request = request; }

void Inquiry::request_safe_point() {
  if (auto* const request = safe_point_request.load()) request();
}

std::uint64_t Inquiry::peak_count() const {
  const auto& devices = journal_->ledger().state().devices;
  std::uint64_t count = 0;
  for (std::size_t i = index_of(DeviceId::cpu); i < devices.size(); ++i) {
    count += devices[i].peak_number;
  }
  return count;
}

/// To look at a forked worker's objects would copy their pages, the very harm that we report.
bool Inquiry::may_look() const {
  return journal_->is_recording() && (trains_ || journal_->ledger().state().steps > 0 ||
                                      !journal_->fact(DeviceId::process, fact::forked));
}

bool Inquiry::is_due() const {
  const LedgerState& state = journal_->ledger().state();
  const bool has_news = peak_count() != peaks_seen_ || state.rounds >= next_round_ ||
                        state.time > asked_at_ + 1'000'000;
  const bool is_early = state.rounds <= first_steps && censuses_ < 4 * first_steps;
  return has_news && (is_early || allowance_.has_credit()) && may_look();
}

void Inquiry::expect_new_tensors() {
  const auto lock = journal_->lock();
  peaks_seen_ = 0;
}

std::optional<Questions> Inquiry::ask(Occasion occasion) {
  const auto lock = journal_->lock();
  if (std::exchange(has_failed_, false) && occasion == Occasion::routine &&
      ++failures_ <= most_failures) {
    occasion = Occasion::failure;
  }
  if (occasion == Occasion::routine ? !is_due() : !may_look()) return std::nullopt;
  asked_at_ = journal_->ledger().state().time;
  cpu_time_when_asked_ = system::thread_cpu_time();
  is_ending_ = occasion != Occasion::routine;
  const std::uint64_t rounds = journal_->ledger().state().rounds;
  next_round_ = rounds + 1 + (rounds / 16);

  Questions questions;
  const bool has_new_modules =
      std::exchange(modules_seen_, stacks_->module_count()) != stacks_->module_count();
  questions.census = std::exchange(peaks_seen_, peak_count()) != peak_count() || has_new_modules ||
                     rounds <= first_steps;
  // A program that makes modules as it goes would never stop being searched for them.
  const bool is_prompt = has_new_modules && ++discoveries_ <= most_prompt_discoveries;
  questions.discover = questions.census && (std::has_single_bit(++censuses_) || is_prompt ||
                                            occasion != Occasion::routine);
  analysis::Inquest inquest({journal_->catalog(), journal_->ledger()});
  choose_suspects(inquest, occasion, questions);
  questions.host_holders = wants_host_holders(inquest);
  seeks_tensors_ = !questions.suspects.empty();
  seeks_host_memory_ = questions.host_holders;
  return questions;
}

void Inquiry::choose_suspects(analysis::Inquest& inquest, Occasion occasion, Questions& questions) {
  const bool is_routine = occasion == Occasion::routine;
  if (is_routine && searches_ >= most_searches) return;
  std::set<SiteId> sites;
  for (const DeviceId device : inquest.used_devices()) {
    for (const analysis::Growth& growth : analysis::measure_growth(inquest, device)) {
      const bool is_known = growth.holder && !provisional_.contains(growth.holder->site);
      if (is_known || growth.sites.empty() || growth.kept < smallest_searched_bytes ||
          growth.course == Course::swelling) {
        continue;
      }
      const SiteId largest =
          std::ranges::max(growth.sites, {}, &analysis::SiteAmount::second).first;
      const bool is_ripe =
          growth.rises >= rises_before_search && growth.course != Course::recurring;
      if (is_routine && (!is_ripe || growth.kept < 4 * searched_[largest])) continue;
      searched_[largest] = growth.kept;
      for (const auto& [site, gained] : growth.sites) sites.insert(site);
    }
  }
  if (sites.empty()) return;
  ++searches_;
  const auto for_each_suspect = [&](auto visit) {
    devices_->for_each_live_block([&](std::uint64_t address, const Block& block) {
      if (sites.contains(block.site)) visit(address, block);
    });
  };
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  for_each_suspect([&](std::uint64_t /*address*/, const Block& block) {
    ++count;
    bytes += block.size;
  });
  // Of very many blocks a sample will do. Each stands for those that were passed over before it.
  const std::uint64_t least_weight = count > most_suspects ? bytes / most_suspects : 0;
  std::uint64_t weight = 0;
  for_each_suspect([&](std::uint64_t address, const Block& block) {
    weight += block.size;
    if (weight < least_weight) return;
    questions.suspects[address] = {block.site, block.size, std::exchange(weight, 0)};
  });
}

/// Which holder grows shows only between two searches.
bool Inquiry::wants_host_holders(const analysis::Inquest& inquest) {
  if (host_searches_ >= most_host_searches) return false;
  const auto climb = analysis::steady_climb(inquest.gauge(event::Gauge::other_anonymous),
                                            &Sample::round, 0, inquest.state().rounds);
  if (!climb || climb->gain() < std::max(smallest_searched_host_gain, 2 * host_gain_searched_)) {
    return false;
  }
  ++host_searches_;
  host_gain_searched_ = climb->gain();
  return true;
}

void Inquiry::record_census(const Answers& answers) {
  std::vector<TextId> keys;
  keys.reserve(answers.modules.size());
  for (const ModuleSeen& module : answers.modules) {
    const TextId key = keys.emplace_back(stacks_->module_key(module.address, module.type));
    if (key != TextId::none)
      journal_->set_fact(DeviceId::process, journal_->catalog()[key], module.name);
  }
  modules_seen_ = stacks_->module_count();
  if (answers.trains) journal_->set_fact(DeviceId::process, fact::trains, "1");
  for (const TensorSeen& tensor : answers.tensors) {
    devices_->assign_use(tensor.address, tensor.use,
                         tensor.module ? keys.at(*tensor.module) : TextId::none);
  }
}

void Inquiry::record_holder(const HolderSeen& holder, std::vector<SourceLine> anchors) {
  auto lock = journal_->lock();
  Catalog& catalog = journal_->catalog();
  const analysis::UserCode user_code({catalog, journal_->ledger()});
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
      holder.line ? holder.line
                  : find_keeping_line(anchors, holder.variable,
                                      holder.how == event::Hold::dataset ? assigns_to : adds_to);
  lock.lock();
  event::Held held{SiteId::none, catalog.intern(holder.name), holder.how,   holder.bytes,
                   holder.items, holder.most_items,           StackId::none};
  if (line) held.kept_at = catalog.intern(Frame{{}, catalog.intern(line->file), {}, line->line});
  if (holder.sites.empty()) journal_->emit(held);
  for (const auto& [site, bytes] : holder.sites) {
    held.site = site;
    provisional_.erase(site);
    if (holder.is_provisional) provisional_.insert(site);
    journal_->emit(held);
  }
}

void Inquiry::record_ending_of_search(std::string_view key,
                                      std::optional<std::uint64_t> gave_up_after) {
  if (!gave_up_after && !journal_->fact(DeviceId::process, key)) return;
  journal_->set_fact(DeviceId::process, key, gave_up_after ? std::to_string(*gave_up_after) : "");
}

void Inquiry::answer(const Answers& answers) {
  // A site goes to the holder that is recorded last, and the largest comes first.
  for (std::size_t i = answers.holders.size(); i-- > 0;) {
    record_holder(answers.holders[i], answers.running);
  }
  auto lock = journal_->lock();
  record_census(answers);
  if (seeks_tensors_) record_ending_of_search(fact::search_gave_up, answers.search_gave_up_after);
  if (seeks_host_memory_)
    record_ending_of_search(fact::host_search_gave_up, answers.host_search_gave_up_after);
  analysis::Inquest inquest({journal_->catalog(), journal_->ledger()});
  // Then it is too late to warn, and the report is about to say it all.
  const std::vector<Finding> findings =
      is_ending_ ? std::vector<Finding>{} : analysis::examine_live(inquest);
  if (!findings.empty()) journal_->set_fact(DeviceId::process, fact::was_warned, "1");
  if (!seeks_tensors_ && !seeks_host_memory_)
    allowance_.spend(system::thread_cpu_time() - cpu_time_when_asked_);
  lock.unlock();
  for (const Finding& finding : findings) {
    system::warn_once(std::string(kind_names.at(index_of(finding.kind))) + finding.device,
                      describe(finding));
  }
}

bool Inquiry::wants_dataset() {
  const auto lock = journal_->lock();
  ++forks_;
  return journal_->is_recording() && (forks_ <= first_forks || std::has_single_bit(forks_));
}

bool Inquiry::is_users_file(std::string_view file) {
  const auto lock = journal_->lock();
  return analysis::UserCode({journal_->catalog(), journal_->ledger()}).is_users(file);
}

}  // namespace memgauge::monitor
