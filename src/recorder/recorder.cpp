#include "recorder/recorder.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <ranges>
#include <utility>

#include "formats/recording/run_folder.hpp"
#include "memgauge/error.hpp"
#include "model/metadata.hpp"
#include "model/text.hpp"
#include "recorder/job.hpp"
#include "system/background_thread.hpp"
#include "system/gaps.hpp"

#include "system/system.hpp"

namespace memgauge::recorder {
namespace {

/// Well under the 100 ms that a killed process may lose.
constexpr std::chrono::milliseconds write_interval{40};
constexpr std::chrono::seconds flush_limit{5};
/// After a failure each round encodes a whole checkpoint, so it is tried less often.
constexpr std::chrono::milliseconds retry_interval{1000};

std::uint64_t max_size_setting() {
  constexpr std::uint64_t usual = 256 * mib;
  const std::optional<std::string> setting = system::environment_value("MEMGAUGE_MAX_SIZE");
  try {
    return setting ? parse_max_size(*setting) : usual;
  } catch (const Error& error) {
    system::warn_once("max size", std::string("MEMGAUGE_MAX_SIZE is ignored: ") + error.what());
    return usual;
  }
}

}  // namespace

std::uint64_t parse_max_size(std::string_view text) {
  const std::uint64_t size = parse_size(text);
  if (size < mib) throw Error("a recording needs at least 1MiB");
  return size;
}

Recorder::Recorder(std::shared_ptr<EventStream> events, std::filesystem::path folder,
                   std::string_view extension)
    : events_(std::move(events)),
      folder_(std::move(folder)),
      max_size_(max_size_setting()),
      file_(folder_, file_stem(), std::string(extension), max_size_) {}

std::shared_ptr<Recorder> Recorder::start(std::shared_ptr<EventStream> events,
                                          std::filesystem::path folder,
                                          std::string_view extension) {
  auto recorder = std::make_shared<Recorder>(std::move(events), std::move(folder), extension);
  const std::scoped_lock lock(
      *recorder->events_);  // The thread must not look before there is a sink.
  system::start_background_thread("memgauge-writer", [recorder] { recorder->run(); }).detach();
  recorder->sink_ =
      &recorder->events_->add_sink(formats::ChunkLimits::for_file_of(recorder->max_size_));
  return recorder;
}

void Recorder::record_gaps() {
  for (const auto& [key, why] : system::metadata_of_gaps())
    events_->set_metadata(DeviceId::process, key, why);
}

std::optional<std::string> Recorder::write() {
  std::unique_lock lock(*events_);
  try {
    record_gaps();
    const auto payloads = sink_ != nullptr ? sink_->buffer.take() : std::exchange(last_, {});
    const bool replaces = is_last_alone_;
    lock.unlock();
    // What a failure lost can be made good only by a checkpoint, and none comes after the end.
    if (payloads.empty()) return failure_;
    replaces ? file_.replace(payloads) : file_.append(payloads);
    return std::nullopt;
  } catch (const std::exception& error) {
    if (!lock.owns_lock()) lock.lock();
    if (sink_ != nullptr) sink_->buffer.forget_chunk();
    std::erase_if(last_, [in_old_chunk = true](const formats::Payload& payload) mutable {
      in_old_chunk = in_old_chunk && payload.kind != formats::FrameKind::checkpoint;
      return in_old_chunk;
    });
    return error.what();
  }
}

/// Every epoch brings new workers, whose events would add up without a limit.
bool Recorder::is_summary_enough() const {
  constexpr std::uint64_t few_events = 2000;
  const LedgerState& state = events_->ledger().state();
  const auto has = [this](std::string_view key) {
    return events_->metadata(DeviceId::process, key);
  };
  const auto gpus = state.devices | std::views::drop(first_accelerator);
  return (has(metadata::forked) || has(metadata::spawned)) && state.steps == 0 &&
         events_->ledger().device(DeviceId::cpu).events > few_events &&
         std::ranges::none_of(gpus, &DeviceState::used);
}

void Recorder::run() {
  std::unique_lock lock(mutex_);
  for (bool last_round = false; !last_round;) {
    changed_.wait_for(lock, failure_ ? retry_interval : write_interval,
                      [this] { return flushes_asked_ > flushes_done_; });
    const std::uint64_t asked = flushes_asked_;
    last_round = stopping_;
    lock.unlock();
    std::optional<std::string> failure = write();
    if (failure) system::warn_once("write", *failure + "; the program goes on");
    if (failure != failure_) {
      // A file that could not be made may get another name than the one that was meant for it.
      if (!failure_) marked_ = file_.path();
      formats::note_write_failure(marked_, failure);
    }
    if (last_round) file_.close();
    lock.lock();
    failure_ = std::move(failure);
    flushes_done_ = last_round ? UINT64_MAX : asked;
    changed_.notify_all();
  }
}

std::optional<std::string> Recorder::flush() {
  std::unique_lock lock(mutex_);
  const std::uint64_t asked = ++flushes_asked_;
  changed_.notify_all();
  if (changed_.wait_for(lock, flush_limit, [&] { return flushes_done_ >= asked; })) return failure_;
  return "writing in " + in_quotes(folder_.string()) + " takes too long";
}

void Recorder::stop(const std::vector<std::pair<std::string, std::string>>& final_metadata) {
  {
    const std::scoped_lock lock(*events_);
    if (sink_ == nullptr) return;
    record_gaps();
    is_last_alone_ = is_summary_enough();
    if (is_last_alone_) sink_->buffer.forget_chunk();
    last_ = sink_->buffer.take();
    for (const auto& [key, value] : final_metadata) events_->add_final_metadata(*sink_, key, value);
    std::ranges::move(sink_->buffer.take(), std::back_inserter(last_));
    events_->remove_sink(*std::exchange(sink_, nullptr));
  }
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  if (const auto failure = flush()) system::warn_once("write", *failure);
}

void Recorder::abandon() { file_.close(); }

}  // namespace memgauge::recorder
