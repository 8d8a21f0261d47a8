#pragma once

#include "recorder/forward_log.hpp"
#include "recorder/stack_table.hpp"
#include "recorder/stage_tracker.hpp"

namespace memgauge::recorder {

/// The calling thread at a moment when it holds the event stream's lock.
struct Caller {
  std::unique_lock<std::mutex> lock;
  ThreadStages* thread;
  KnownStack* stack;
  probes::AutogradState autograd;
};

/// Works out where in the program an allocation happens. Needs the event stream's lock.
class SiteFinder {
 public:
  explicit SiteFinder(EventStream& events) : events_(&events) {}

  /// Completes what the allocator knew of `site`.
  SiteId find(const Caller& caller, StageLabel label, Site site);

 private:
  void trace_back(const Caller& caller, Site& site) const;
  SiteId intern(Site site, SiteId latest);

  EventStream* events_;
  /// Each thread numbers its own nodes. Those that checkpointing makes in a backward pass, on
  /// autograd's threads, would collide with the program's.
  ForwardLog forward_;
  ForwardLog recomputed_;
};

}  // namespace memgauge::recorder
