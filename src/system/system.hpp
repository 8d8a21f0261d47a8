#pragma once

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>

// The few calls that every operating system has, each under another name.
namespace memgauge::system {

std::int64_t process_id();
/// Zero where it is not known.
std::int64_t parent_id();
std::string host_name();
std::tm local_time_now();

/// Nothing if the variable is unset or empty.
inline std::optional<std::string> environment_value(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

/// The measure of work. Work that only had to wait is no reason to do less.
std::chrono::nanoseconds thread_cpu_time();

/// In one write, with no lock and no allocation.
void write_to_stderr(std::string_view first, std::string_view second, std::string_view third);

/// The thread takes none of the program's signals.
std::thread start_quiet_thread(const char* name, std::function<void()> work);

/// Runs `clean_up(value)` when the calling thread ends, after its `thread_local` objects are gone.
/// One `clean_up` serves the whole process.
void at_thread_exit(void (*clean_up)(void*), void* value);

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
/// False where the exit code cannot be had.
bool at_exit(void (*handler)(int code));

/// These give null for what is not there. A library is never unloaded: its threads may outlive us.
void* open_library(const char* name, bool only_if_loaded);
void* find_symbol(void* library, const char* name);
void* find_loaded_symbol(const char* name);

}  // namespace memgauge::system
