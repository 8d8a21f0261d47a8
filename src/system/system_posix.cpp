#include <dlfcn.h>
#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <tuple>

#include "system/system.hpp"

namespace memgauge::system {
namespace {

struct BlockedSignals {
  sigset_t before{};

  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
};

iovec piece(std::string_view text) { return {const_cast<char*>(text.data()), text.size()}; }

std::atomic<void (*)(void*)> thread_clean_up{nullptr};

// Made as the core loads: a first use could meet a fork.
const pthread_key_t thread_key = []() noexcept {
  pthread_key_t key{};
  ::pthread_key_create(&key, [](void* value) { thread_clean_up.load()(value); });
  return key;
}();

}  // namespace

std::int64_t process_id() { return ::getpid(); }
std::int64_t parent_id() { return ::getppid(); }

std::string host_name() {
  std::array<char, 256> buffer{};
  ::gethostname(buffer.data(), buffer.size() - 1);
  return buffer.data();
}

std::tm local_time_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  ::localtime_r(&now, &parts);
  return parts;
}

std::chrono::nanoseconds thread_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void write_to_stderr(std::string_view first, std::string_view second, std::string_view third) {
  const std::array line{piece(first), piece(second), piece(third)};
  std::ignore = ::writev(STDERR_FILENO, line.data(), line.size());
}

std::thread start_quiet_thread(const char* name, std::function<void()> work) {
  const BlockedSignals blocked;
  return std::thread([name, work = std::move(work)] {
#ifdef __APPLE__
    ::pthread_setname_np(name);
#else
    ::pthread_setname_np(::pthread_self(), name);
#endif
    work();
  });
}

void at_thread_exit(void (*clean_up)(void*), void* value) {
  thread_clean_up = clean_up;
  ::pthread_setspecific(thread_key, value);
}

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  ::pthread_atfork(before, in_parent, in_child);
}

bool at_exit([[maybe_unused]] void (*handler)(int code)) {
#if defined(__GLIBC__) && !defined(MEMGAUGE_PORTABLE)
  const auto call = [](int code, void* function) {
    reinterpret_cast<void (*)(int)>(function)(code);
  };
  return ::on_exit(call, reinterpret_cast<void*>(handler)) == 0;
#else
  return false;
#endif
}

void* open_library(const char* name, bool only_if_loaded) {
  return ::dlopen(name, RTLD_LAZY | (only_if_loaded ? RTLD_NOLOAD : RTLD_LOCAL));
}

void* find_symbol(void* library, const char* name) {
  return library == nullptr ? nullptr : ::dlsym(library, name);
}

void* find_loaded_symbol(const char* name) { return ::dlsym(RTLD_DEFAULT, name); }

}  // namespace memgauge::system
