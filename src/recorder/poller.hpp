#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace memgauge::recorder {

/// Reads a slow sensor on a thread of its own. Nobody waits long for it, even if it hangs, so
/// `poll` must own all that it uses.
class Poller {
 public:
  /// Polls at once, and then every `interval`, or less often if polling would take over 0.5% of a
  /// core. Throws std::system_error if there can be no thread.
  Poller(const char* name, std::chrono::milliseconds interval, std::function<void()> poll);
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller();

  /// Waits a short time for a poll that starts after this call.
  void poll_now();

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable changed;
    std::uint64_t asked = 0;
    std::uint64_t done = 0;
    bool stopping = false;
  };

  static void run(Shared& shared, std::chrono::milliseconds interval,
                  const std::function<void()>& poll);

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace memgauge::recorder
