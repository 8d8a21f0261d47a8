#ifdef _WIN32

#include <windows.h>

#include <array>
#include <atomic>
#include <cstdio>

#include "system/system.hpp"

namespace memgauge::system {
namespace {

std::atomic<void (*)(void*)> thread_clean_up{nullptr};

void WINAPI end_thread(void* value) {
  if (value != nullptr) thread_clean_up.load()(value);
}

const DWORD thread_key = ::FlsAlloc(end_thread);

}  // namespace

std::int64_t process_id() { return ::GetCurrentProcessId(); }
std::int64_t parent_id() { return 0; }

std::string host_name() {
  std::array<char, 256> buffer{};
  DWORD size = buffer.size() - 1;
  ::GetComputerNameA(buffer.data(), &size);
  return buffer.data();
}

std::tm local_time_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  ::localtime_s(&parts, &now);
  return parts;
}

std::chrono::nanoseconds thread_cpu_time() {
  FILETIME created{};
  FILETIME ended{};
  FILETIME kernel{};
  FILETIME user{};
  ::GetThreadTimes(::GetCurrentThread(), &created, &ended, &kernel, &user);
  const auto ticks = [](FILETIME time) {
    return std::int64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime;
  };
  return std::chrono::nanoseconds(100 * (ticks(kernel) + ticks(user)));
}

void write_to_stderr(std::string_view first, std::string_view second, std::string_view third) {
  for (const auto text : {first, second, third}) std::fwrite(text.data(), 1, text.size(), stderr);
}

std::thread start_quiet_thread(const char* /*name*/, std::function<void()> work) {
  return std::thread(std::move(work));
}

void at_thread_exit(void (*clean_up)(void*), void* value) {
  thread_clean_up = clean_up;
  ::FlsSetValue(thread_key, value);
}

void at_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}
bool at_exit(void (* /*handler*/)(int code)) { return false; }

// All that memgauge looks for by name is Linux's.
void* open_library(const char* /*name*/, bool /*only_if_loaded*/) { return nullptr; }
void* find_symbol(void* /*library*/, const char* /*name*/) { return nullptr; }
void* find_loaded_symbol(const char* /*name*/) { return nullptr; }

}  // namespace memgauge::system

#endif
