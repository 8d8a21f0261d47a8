#include "monitor/recorder.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "memgauge/error.hpp"
#include "model/text.hpp"
#include "monitor/background_thread.hpp"
#include "monitor/job.hpp"

namespace memgauge::monitor {
namespace {

/// Well under the 100 ms that a killed process may lose.
constexpr std::chrono::milliseconds write_interval{40};
constexpr std::chrono::seconds flush_limit{5};

}  // namespace

Recorder::Recorder(std::shared_ptr<Journal> journal, std::filesystem::path folder,
                   std::string_view extension)
    : journal_(std::move(journal)),
      folder_(std::move(folder)),
      stem_(seat_name() + "-" + std::to_string(::getpid())),
      extension_(extension) {}

std::shared_ptr<Recorder> Recorder::start(std::shared_ptr<Journal> journal,
                                          std::filesystem::path folder,
                                          std::string_view extension) {
  auto recorder = std::make_shared<Recorder>(std::move(journal), std::move(folder), extension);
  const auto lock = recorder->journal_->lock();  // The thread must not look before there is a tap.
  start_background_thread("memgauge-writer", [recorder] { recorder->run(); }).detach();
  recorder->tap_ = &recorder->journal_->add_tap();
  return recorder;
}

std::vector<formats::Payload> Recorder::take() {
  const auto lock = journal_->lock();
  return tap_ != nullptr ? tap_->buffer.take() : std::exchange(last_, {});
}

std::optional<std::string> Recorder::write(const std::vector<formats::Payload>& payloads) {
  if (payloads.empty()) return std::nullopt;
  std::string bytes = has_header_ ? "" : formats::file_header();
  for (const formats::Payload& payload : payloads) formats::append_frame(bytes, payload);
  try {
    if (!file_) {
      file_.emplace(folder_, stem_, extension_);
    }
    if (const int error = file_->append(bytes); error != 0) {
      throw Error("cannot write " + in_quotes(file_->path().string()) + ": " +
                  describe_errno(error));
    }
  } catch (const Error& error) {
    const auto lock = journal_->lock();
    if (tap_ != nullptr) tap_->buffer.forget_chunk();
    std::erase_if(last_, [in_old_chunk = true](const formats::Payload& payload) mutable {
      in_old_chunk = in_old_chunk && payload.kind != formats::FrameKind::checkpoint;
      return in_old_chunk;
    });
    return error.what();
  }
  has_header_ = true;
  return std::nullopt;
}

void Recorder::run() {
  std::unique_lock lock(mutex_);
  for (bool last_round = false; !last_round;) {
    // After a failure each round encodes a whole checkpoint, so try less often.
    changed_.wait_for(lock, failure_ ? 25 * write_interval : write_interval,
                      [this] { return flushes_asked_ > flushes_done_; });
    const std::uint64_t asked = flushes_asked_;
    last_round = stopping_;
    lock.unlock();
    std::optional<std::string> failure = write(take());
    if (failure) warn_once("write", *failure + "; the program goes on");
    if (last_round) file_.reset();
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

void Recorder::stop(const std::vector<std::pair<std::string, std::string>>& last_facts) {
  {
    const auto lock = journal_->lock();
    if (tap_ == nullptr) return;
    last_ = tap_->buffer.take();
    for (const auto& [key, value] : last_facts) journal_->add_last_word(*tap_, key, value);
    std::ranges::move(tap_->buffer.take(), std::back_inserter(last_));
    journal_->remove_tap(*std::exchange(tap_, nullptr));
  }
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  if (const auto failure = flush()) warn_once("write", *failure);
}

void Recorder::abandon() {
  if (file_) file_->close();
}

}  // namespace memgauge::monitor
