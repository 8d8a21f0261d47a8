// Memory that the program has finished with, and still holds.
#include <algorithm>
#include <map>
#include <set>

#include "analysis/causes/causes.hpp"
#include "analysis/library_options.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {
namespace {

using event::Retention;

bool is_let_go(const LiveGroup& group) {
  return group.seen.retention == Retention::unused_variable ||
         group.seen.retention == Retention::garbage;
}

/// Gives the explanation its holder and that one's line, and returns the holder in backquotes.
std::string name_holder(ProcessView& view, Explanation& found) {
  const event::TensorGroup& seen = with_main_holder(found.groups).seen;
  if (seen.holder == TextId::none) return "its holder";
  const std::string& names = view.catalog()[seen.holder];
  found.holder =
      seen.retention == Retention::unused_variable ? names.substr(0, names.find(',')) : names;
  found.where = view.user_code().line_of(seen.kept_at);
  return "`" + *found.holder + "`";
}

/// "`del logits` after the last use on line 16, and …"
std::string deletions_for(const ProcessView& view, const Explanation& found) {
  std::map<std::uint32_t, std::string> by_line;
  for (const UnusedVariable& each : unused_variables(view, found)) {
    std::string& names = by_line[each.last_use];
    names.append(names.empty() ? "" : ", ").append(each.name);
  }
  std::string text;
  for (const auto& [line, names] : by_line) {
    text.append(text.empty() ? "`del " : ", and `del ")
        .append(names)
        .append("` after the last use on line ")
        .append(std::to_string(line));
  }
  return text;
}

/// The round in which a line that had built a model before built one again, if the first has not
/// run since.
std::optional<std::uint32_t> round_of_rebuilding(ProcessView& view, const LiveMemory& live) {
  std::map<StackId, std::uint32_t> newest;
  const auto builds = [](const Site& site) {
    return site.phase == Phase::none && site.stack != StackId::none;
  };
  for (const LiveGroup& group : live.groups) {
    if (builds(group.site) && group.count > 0)
      newest[group.site.stack] = std::max(newest[group.site.stack], group.round);
  }
  if (live.request > 0 && builds(live.site)) newest[live.site.stack] = live.round;
  std::optional<std::uint32_t> round;
  std::set<TextId> modules;
  for (const LiveGroup& group : live.groups) {
    if (group.site.use != Use::parameter || !builds(group.site) || group.count == 0 ||
        group.round + 1 >= newest[group.site.stack])
      continue;
    round = std::max(round.value_or(0), newest[group.site.stack]);
    modules.insert(group.site.module);
  }
  const std::vector<SiteBytes>& sites = view.state().sites;
  for (std::size_t i = 0; round && i < sites.size(); ++i) {
    const Site& site = view.catalog()[static_cast<SiteId>(i)];
    const bool ran =
        site.phase == Phase::forward && sites[i].trend.round > *round && sites[i].trend.largest > 0;
    if (ran && site.module != TextId::none && modules.contains(site.module)) return std::nullopt;
  }
  return round;
}

}  // namespace

std::vector<UnusedVariable> unused_variables(const ProcessView& view, const Explanation& found) {
  constexpr Fraction least_share{1, 10};
  if (found.groups.empty()) return {};
  std::map<TextId, std::uint64_t> bytes;
  for (const LiveGroup& group : found.groups) bytes[group.seen.holder] += group.bytes;
  const TextId main = with_main_holder(found.groups).seen.holder;
  std::vector<UnusedVariable> variables;
  for (const LiveGroup& group : found.groups) {
    const event::TensorGroup& seen = group.seen;
    if (seen.retention != Retention::unused_variable ||
        (seen.holder != main && bytes[seen.holder] < least_share.of(found.bytes)))
      continue;
    const std::uint32_t line = std::max(seen.last_read, view.catalog()[seen.kept_at].line);
    for (const std::string_view name : split(view.catalog()[seen.holder], ',')) {
      // A variable that several holders name goes after the last of their lines.
      const auto known = std::ranges::find(variables, trimmed(name), &UnusedVariable::name);
      if (known == variables.end()) {
        variables.push_back({trimmed(name), seen.kept_at, line});
      } else {
        known->last_use = std::max(known->last_use, line);
      }
    }
  }
  return variables;
}

Explanation explain_exception(ProcessView& view, const LiveMemory& live) {
  Explanation found{Cause::exception};
  for (const LiveGroup& group : live.groups) {
    if (group.seen.retention == Retention::exception) found.add(group);
  }
  if (found.bytes == 0) return found;
  const std::string holder = name_holder(view, found);
  const bool is_being_handled = holder.ends_with(" being handled`");
  found.summary = "the traceback of a caught exception keeps " + format_size(found.bytes) +
                  " of the failed attempt alive";
  found.why =
      is_being_handled
          ? "this code runs inside `except`, where Python still holds every frame of that attempt"
          : holder + " holds the exception, and through it every frame of that attempt";
  found.advice = is_being_handled
                     ? "only set a flag inside `except`, and try again after that block"
                     : "keep the error's text, str(error), and not the exception itself";
  return found;
}

Explanation explain_earlier_model(ProcessView& view, const LiveMemory& live) {
  const std::optional<std::uint32_t> rebuilt = round_of_rebuilding(view, live);
  std::set<StackId> builders;
  for (const LiveGroup& group : live.groups) {
    if (group.site.use == Use::parameter && group.round >= rebuilt)
      builders.insert(group.site.stack);
  }
  Explanation found{Cause::earlier_model};
  bool has_weights = false;
  for (const LiveGroup& group : live.groups) {
    // A model from another line, such as a teacher, may serve every trial.
    const bool is_trials = group.site.use != Use::parameter ||
                           builders.contains(group.site.stack) ||
                           group.site.stack == live.site.stack;
    if (!group.is_models() ||
        !(is_let_go(group) || (rebuilt && group.round < *rebuilt && is_trials)))
      continue;
    has_weights |= group.site.use == Use::parameter;
    found.add(group);
  }
  if (found.bytes == 0) return found;
  const std::string holder = name_holder(view, found);
  const Retention retention = with_main_holder(found.groups).seen.retention;
  found.summary = std::string(has_weights ? "a model that is no longer used"
                                          : "the state of an optimizer that is no longer used") +
                  " still takes " + format_size(found.bytes);
  // An optimizer that has done its work is of no earlier trial.
  if (!has_weights && !rebuilt && retention == Retention::unused_variable)
    found.cause = Cause::kept_after_use;
  if (retention == Retention::garbage) {
    found.why = "nothing refers to it but the reference cycle " + holder +
                ", which only Python's garbage collector frees";
    found.advice = "call gc.collect() before building the next model, or break that cycle";
  } else if (retention == Retention::unused_variable) {
    found.why = holder + " still refers to it, and is not read again";
    found.advice =
        "add " + deletions_for(view, found) +
        (has_weights ? "; better still, run each trial in a function, so that all its variables go"
                     : "");
  } else {
    found.summary = "the models of earlier trials still take " + format_size(found.bytes);
    found.why = "the line that built it has built another since, and " + holder +
                " still refers to the old one";
    found.advice =
        "keep only the results in " + holder + ", or move each finished model to the CPU";
  }
  return found;
}

Explanation explain_checkpoint_copy(ProcessView& view, const LiveMemory& live) {
  // A checkpoint may have another precision than the model.
  std::set<std::uint64_t> weight_sizes;
  std::uint64_t weights = 0;
  for (const LiveGroup& group : live.groups) {
    if (group.site.use != Use::parameter || is_let_go(group)) continue;
    weight_sizes.insert({group.requested / 2, group.requested, 2 * group.requested});
    weights += group.bytes;
  }
  Explanation found{Cause::checkpoint_copy};
  std::uint64_t like_weights = 0;
  std::uint64_t count = 0;
  bool is_loaded = false;
  for (const LiveGroup& group : live.groups) {
    if (group.site.use != Use::unknown || group.site.phase != Phase::none) continue;
    const bool is_like = weight_sizes.contains(group.requested);
    const bool is_from_loader = loads_checkpoint(view, group.site.stack);
    const bool is_unused_copy = is_like && group.seen.retention == Retention::unused_variable;
    if (!is_from_loader && !is_unused_copy) continue;
    found.add(group);
    is_loaded |= is_from_loader;
    like_weights += is_like ? group.bytes : 0;
    count += group.count;
  }
  // One batch may have a weight's size by chance.
  const bool is_state = is_loaded || (count > 2 && found.bytes >= Fraction{2, 5}.of(weights));
  if (!is_state || !is_most_of(like_weights, found.bytes)) return {found.cause};
  name_holder(view, found);
  if (live.request > 0 && loads_checkpoint(view, live.site.stack)) {
    found.add(request_of(live));
    found.bytes = std::max(found.bytes, weights);  // The rest was about to be loaded.
    found.holder.reset();
  }
  found.summary =
      (is_loaded ? "a loaded checkpoint takes " : "an unused copy of the weights takes ") +
      format_size(found.bytes) + " beside the model's own weights";
  found.advice = is_loaded ? "load it with map_location=\"cpu\"" : "keep it on the CPU";
  if (with_main_holder(found.groups).seen.retention == Retention::unused_variable)
    found.advice += ", or add " + deletions_for(view, found);
  return found;
}

Explanation explain_hooks(ProcessView& view, const LiveMemory& live) {
  const event::Held* most = nullptr;
  std::vector<std::string> modules;
  for (const auto& [name, readings] : view.state().host_holders) {
    if (readings.latest.how != event::Hold::hooks) continue;
    modules.push_back(view.catalog()[name]);
    if (most == nullptr || readings.latest.items > most->items) most = &readings.latest;
  }
  Explanation found{Cause::hooks};
  for (const LiveGroup& group : live.groups) {
    if (most == nullptr || !group.is_earlier || group.is_models()) continue;
    const std::string module = view.module_of(group.site_id).value_or("") + ".";
    const bool is_hooked = std::ranges::any_of(
        modules, [&module](const std::string& each) { return module.starts_with(each + "."); });
    if (is_hooked || view.catalog()[group.seen.holder].find("_hooks") != std::string::npos)
      found.add(group);
  }
  if (most == nullptr || found.bytes == 0) return found;
  name_holder(view, found);
  found.where = view.user_code().line_of(most->kept_at);
  found.summary = "hooks that are registered again and again keep " + format_size(found.bytes);
  found.why =
      "`" + view.catalog()[most->name] + "` has the same hook at least " + how_often(most->items);
  found.advice =
      "register the hook once, or keep the handle that this call returns and call its remove()";
  return found;
}

Explanation explain_optional_outputs(ProcessView& view, const LiveMemory& live) {
  // Only a failure makes it worth asking the user whether they are needed.
  std::map<const OptionalOutput*, Explanation> by_output;
  for (const LiveGroup& group : live.groups) {
    if (live.request == 0 || group.is_models() || group.seen.saved_for != TextId::none) continue;
    const OptionalOutput* const output =
        find_optional_output(view, group.site.stack, view.catalog()[group.seen.holder]);
    if (output == nullptr) continue;
    if (group.is_earlier) return {Cause::kept_after_use};  // The program passes it on.
    by_output[output].add(group);
  }
  if (by_output.empty()) return {Cause::kept_after_use};
  auto& [output, found] =
      *std::ranges::max_element(by_output, {}, [](const auto& each) { return each.second.bytes; });
  found.cause = Cause::kept_after_use;
  found.summary = "the model keeps " + std::string(output->name) +
                  " to return: " + format_size(found.bytes) + " so far";
  found.advice = output->advice;
  return found;
}

Explanation explain_applied_gradients(ProcessView& view, const LiveMemory& live) {
  Explanation found{Cause::kept_after_use};
  const LedgerState& state = view.state();
  if (live.request == 0 || state.steps == 0 || !live.site.without_gradients) return found;
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    // A backward pass since the last step has added to them, and the next step needs that.
    const SiteTrend& trend = state.sites[i].trend;
    if (view.catalog()[static_cast<SiteId>(i)].phase == Phase::backward &&
        trend.step == state.steps && trend.largest > 0)
      return found;
  }
  for (const LiveGroup& group : live.groups) {
    if (group.site.use == Use::gradient && group.seen.retention == Retention::in_use)
      found.add(group);
  }
  // A teacher's or a target's pass is part of the step, whose backward pass needs as much again.
  if (live.inventory == nullptr || live.inventory->backward_follows) return {found.cause};
  found.where = view.line_of(live.moment.site);
  found.summary =
      format_size(found.bytes) + " of gradients is still there, though the optimizer has used them";
  found.advice = "call optimizer.zero_grad(set_to_none=True) before this evaluation";
  return found;
}

Explanation explain_kept_after_use(ProcessView& view, const LiveMemory& live,
                                   const std::vector<Explanation>& others) {
  std::set<std::pair<SiteId, std::uint32_t>> explained;
  for (const Explanation& other : others) {
    for (const LiveGroup& group : other.groups) explained.emplace(group.site_id, group.round);
  }
  const StackId running_call = model_call_of(view, live.site.stack);
  Explanation found{Cause::kept_after_use};
  for (const LiveGroup& group : live.groups) {
    if (group.seen.retention != Retention::unused_variable || group.is_models() ||
        explained.contains({group.site_id, group.round}))
      continue;
    // What a forward pass has just made may also be held by the operator that is running.
    const bool is_at_work =
        !group.is_earlier && live.site.phase == Phase::forward &&
        (running_call == StackId::none || running_call == model_call_of(view, group.site.stack) ||
         group.seen.saved_for != TextId::none);
    if (!is_at_work) found.add(group);
  }
  if (found.bytes == 0) return found;
  const std::string holder = name_holder(view, found);
  found.summary = holder + " keeps " + format_size(found.bytes) +
                  " alive, though the program does not read it again";
  found.advice = "add " + deletions_for(view, found);
  return found;
}

}  // namespace memgauge::analysis
