#include "recorder/process_stream.hpp"

#include <algorithm>
#include <system_error>

#include "model/metadata.hpp"
#include "model/overloaded.hpp"
#include "model/size.hpp"
#include "system/background_thread.hpp"
#include "system/gaps.hpp"

namespace memgauge::recorder {

using tracking::RecordRing;

ProcessStream::ProcessStream()
    : tracker_(start(), [this](RecordRing::Backlog backlog) { on_backlog(backlog); }) {}

ProcessStream::~ProcessStream() {
  {
    const std::scoped_lock lock(thread_mutex_);
    stopping_ = true;
  }
  wanted_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void ProcessStream::start_thread() try {
  const std::scoped_lock lock(thread_mutex_);
  if (thread_.joinable()) return;
  thread_ = system::start_background_thread("memgauge-ledger", [this] { run(); });
} catch (const std::system_error&) {
  return;  // The figures stay exact without it.
}

bool ProcessStream::wake_thread() {
  {
    const std::scoped_lock lock(thread_mutex_);
    if (!thread_.joinable()) return false;
    has_backlog_ = true;
  }
  wanted_.notify_one();
  return true;
}

void ProcessStream::on_backlog(RecordRing::Backlog backlog) {
  if (backlog == RecordRing::Backlog::full || !wake_thread()) {
    const std::scoped_lock reads_the_ring(*this);  // The program waits rather than lose a record.
  }
}

void ProcessStream::run() {
  std::unique_lock waiting(thread_mutex_);
  while (true) {
    wanted_.wait(waiting, [this] { return has_backlog_ || stopping_; });
    if (stopping_) return;
    has_backlog_ = false;
    waiting.unlock();
    // A thread that waits for the lock will read the ring too, and must not be starved of it.
    if (!is_awaited()) {
      const std::scoped_lock reads_the_ring(*this);
    }
    waiting.lock();
  }
}

RecordingSink& ProcessStream::add_sink(formats::ChunkLimits limits) {
  start_thread();
  if (tracker_.has_trained()) set_metadata(DeviceId::process, metadata::trained_before, "1");
  tracker_.restart();
  return EventStream::add_sink(limits);
}

/// Frees the pages that a burst added. But a checkpoint, or a table that doubles, keeps us busy for
/// a time that grows with the blocks, and a hook that allocated meanwhile could wait on the kernel.
void ProcessStream::adjust_pages(std::size_t spare) {
  constexpr std::size_t usual = 3 * RecordRing::pages_to_wake;
  constexpr std::size_t blocks_per_page = 2 * RecordRing::page_records;
  const std::size_t needed = std::min<std::size_t>(ledger().state().blocks_in_use / blocks_per_page,
                                                   RecordRing::most_pages);
  pages_.resize(std::clamp<std::size_t>(pages_.size(), saturating_sub(needed, spare),
                                        saturating_sub(needed + usual, spare)));
  pages_.reserve(needed);
  for (RecordRing::Page& page : pages_) {
    if (page.capacity() > 0) continue;
    page.reserve(RecordRing::page_records);
    // Written once, so that its page faults are ours.
    while (page.size() < page.capacity()) page.emplace_back(0, event::Step{});
    page.clear();
  }
}

void ProcessStream::catch_up() noexcept {
  try {
    const std::size_t spare = tracker_.exchange_pages(pages_);
    for (RecordRing::Page& page : pages_) {
      for (const tracking::Record& record : page) {
        advance_to(record.time);
        if (!is_broken_) apply(record.body);
      }
      page.clear();
    }
    adjust_pages(spare);
  } catch (const std::exception& error) {
    pages_.clear();
    is_broken_ = true;
    system::stop_measuring(error);
  }
}

void ProcessStream::apply(const tracking::Record::Body& record) {
  using namespace tracking;
  const auto site_of = [this](CallSite where, DeviceId device, const auto& call, bool adopted,
                              bool shared = false) {
    return sites_.find(where, {.device = device,
                               .shared = shared,
                               .adopted = adopted,
                               .stream = call.stream,
                               .pool_high = call.pool.high,
                               .pool_low = call.pool.low});
  };
  const Overloaded handle{
      [&](const Allocation& made) {
        const DeviceId device = devices_.id_of(made.device);
        if (made.begins_iteration) emit(event::Iteration{});
        devices_.allocate(made, device,
                          site_of(made.site, device, stream_, made.adopted, made.shared),
                          sites_.path_of(made.site.stage));
      },
      [&](const std::unique_ptr<WithSite<probes::SegmentAdded>>& added) {
        const probes::SegmentAdded& call = added->call;
        const DeviceId device = devices_.id_of(call.device);
        emit(event::SegmentAdd{device, site_of(added->site, device, call, call.adopted),
                               call.address, call.size, call.expandable, call.microseconds});
      },
      [&](const WithSite<probes::RanOut>& failed) {
        const DeviceId device = devices_.id_of(failed.call.device);
        devices_.on(failed.call, device,
                    sites_.find(failed.site, {.device = device, .stream = failed.call.stream}),
                    sites_.path_of(failed.site.stage));
      },
      [&](const WithSite<probes::CacheEmptied>& emptied) {
        const auto& [microseconds, pool] = emptied.call;
        emit(event::CacheRelease{sites_.find(emptied.site, {}), microseconds, pool.high, pool.low});
      },
      [&](const probes::PoolChanged& call) {
        if (call.action == event::PoolAction::begin) ++open_pools_;
        if (call.action == event::PoolAction::end) open_pools_ = std::max(open_pools_ - 1, 0);
        emit(event::Pool{devices_.id_of(call.device), call.action, call.pool.high, call.pool.low});
      },
      [&](const StreamChange& change) { stream_ = change; },
      [&](const StageEntry& entry) {
        emit(event::StageBegin{entry.stage, sites_.path_of(entry.path), entry.automatic,
                               entry.resumed});
      },
      [&](const auto& other) {
        if constexpr (requires { sites_.add(other); }) {
          sites_.add(other);
        } else if constexpr (requires { devices_.on(other); }) {
          devices_.on(other);
        } else {
          emit(other);
        }
      }};
  std::visit(handle, record);
}

}  // namespace memgauge::recorder
