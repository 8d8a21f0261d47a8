#include "recorder/site_finder.hpp"

#include <utility>

namespace memgauge::recorder {

void SiteFinder::trace_back(const Caller& caller, Site& site) const {
  const ThreadStages& thread = *caller.thread;
  const bool is_nested = thread.backward_depth > (thread.phase == Phase::backward ? 1 : 0);
  const std::uint64_t node = probes::current_node_number();
  const ForwardLog::Entry* made = is_nested ? recomputed_.find(node) : nullptr;
  if (made == nullptr) made = forward_.find(node);
  site.origin = made == nullptr ? StackId::none : made->stack;
  site.module = site.origin == StackId::none ? TextId::none : made->module;
}

SiteId SiteFinder::intern(Site site, SiteId latest) {
  constexpr std::size_t base_sites = 16'000;
  Catalog& catalog = events_->catalog();
  // All of a backward pass has one stack, but meets its sites in the order in which they were made.
  const auto next = static_cast<SiteId>(index_of(latest) + 1);
  if (index_of(next) < catalog.site_count() && catalog[next] == site) return next;
  if (const auto known = catalog.find(site)) return *known;
  if (!events_->has_room(catalog.site_count(), base_sites)) {
    site.stack = site.origin = StackId::none;
    site.module = TextId::none;
  }
  return catalog.intern(site);
}

SiteId SiteFinder::find(const Caller& caller, StageLabel label, Site site) {
  const probes::AutogradState& autograd = caller.autograd;
  site.stack = caller.stack->id;
  site.module = caller.stack->module;
  site.phase = label.phase;
  site.without_gradients = !autograd.gradients_enabled && label.phase != Phase::backward &&
                           label.phase != Phase::optimizer;
  const std::uint64_t logged = std::exchange(caller.thread->nodes_logged, autograd.nodes_created);
  if (logged != autograd.nodes_created) {
    caller.stack->builds_graph |= autograd.gradients_enabled;
    (autograd.in_backward ? recomputed_ : forward_)
        .add(logged, autograd.nodes_created, site.stack, site.module);
  }
  const bool recomputes = autograd.gradients_enabled && site.module != TextId::none;
  if (autograd.in_backward && !recomputes) trace_back(caller, site);

  SiteId& last = caller.stack->last_site;
  if (events_->catalog()[last] != site) last = intern(site, last);
  return last;
}

}  // namespace memgauge::recorder
