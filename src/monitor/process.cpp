#include "monitor/process.hpp"

#include <atomic>
#include <cstdlib>
#include <string>

#include "memgauge/error.hpp"
#include "model/metadata.hpp"
#include "monitor/fit_hooks.hpp"
#include "probes/exit_probe.hpp"
#include "recorder/job.hpp"
#include "system/gaps.hpp"
#include "system/own_output.hpp"
#include "system/warning.hpp"

#include "system/system.hpp"

namespace memgauge::monitor {
namespace {

// Nothing here is ever destroyed: tensors are still freed after static destructors have run.
std::atomic<Monitor*> instance{nullptr};
std::atomic<std::int64_t> owner_pid{0};
bool sees_exit = false;
bool forks_new_programs = false;
const Monitor::Inheritance* inheritance = nullptr;

/// Guards creating the monitor and attaching the probes.
std::mutex setup_mutex;
Monitor::ForkLock* held_across_fork = nullptr;

void before_fork() {
  setup_mutex.lock();
  if (Monitor* const monitor = instance) {
    held_across_fork = new Monitor::ForkLock(monitor->lock_for_fork());
  }
}

void after_fork_in_parent() {
  delete std::exchange(held_across_fork, nullptr);
  setup_mutex.unlock();
}

/// The parent's monitor is left as it lies: its threads are gone and may have held its locks.
void after_fork_in_child() {
  if (Monitor* const parent = instance.exchange(nullptr)) {
    inheritance = new Monitor::Inheritance(parent->abandon(forks_new_programs));
  }
  held_across_fork = nullptr;
  setup_mutex.unlock();
}

/// Null in a child that has not used the monitor, and in one made by `vfork`, which shares ours.
Monitor* own_monitor() { return owner_pid == system::process_id() ? instance.load() : nullptr; }

template <class Work>
void catching_errors(Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    system::stop_measuring(error);
  }
}

void exiting(int code) noexcept {
  catching_errors([code] {
    if (Monitor* const monitor = own_monitor()) {
      const unsigned visible_code = static_cast<unsigned>(code) & 0xffU;
      monitor->recordings().stop_all(
          {{std::string(metadata::exit_code), std::to_string(visible_code)}});
    }
  });
}

void replacing() noexcept {
  catching_errors([] {
    if (Monitor* const monitor = own_monitor()) {
      monitor->set_metadata("", metadata::ended, "exec");
      monitor->recordings().flush();
    }
  });
}

void observe(const probes::Observation& observation) noexcept {
  if (system::has_stopped_measuring()) return;
  catching_errors([&] { current().observe(observation); });
}

Monitor& create_monitor() {
  const std::scoped_lock lock(setup_mutex);
  if (Monitor* const monitor = instance) return *monitor;
  if (owner_pid == 0) {
    system::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    sees_exit = system::at_exit(exiting);
  }
  auto* const monitor = new Monitor;
  for (const auto& [key, value] :
       inheritance != nullptr ? inheritance->metadata : recorder::metadata_of_job()) {
    monitor->set_metadata("", key, value);
  }
  owner_pid = system::process_id();
  instance = monitor;
  if (inheritance != nullptr) {
    for (const auto& folder : inheritance->folders) monitor->recordings().join(folder);
  }
  return *monitor;
}

probes::Coverage coverage_limit() {
  const std::string setting = system::environment_value("MEMGAUGE_HOOKS").value_or("full");
  if (setting == "none") return probes::Coverage::none;
  if (setting == "basic") return probes::Coverage::basic;
  if (setting != "full") system::warn_once("setting", "MEMGAUGE_HOOKS must be full, basic or none");
  return probes::Coverage::full;
}

}  // namespace

Monitor& current() {
  Monitor* const monitor = instance.load(std::memory_order_acquire);
  return monitor != nullptr ? *monitor : create_monitor();
}

void set_forks_new_programs(bool is_so) { forks_new_programs = is_so; }

Monitor* current_if_started() { return instance.load(std::memory_order_acquire); }

std::optional<probes::Attachment> attach_to_torch() {
  static std::atomic<const probes::Attachment*> attachment{nullptr};
  if (const auto* const done = attachment.load()) return *done;
  if (!probes::torch_is_loaded()) return std::nullopt;
  current();
  const std::scoped_lock lock(setup_mutex);
  if (attachment == nullptr) {
    probes::notify = observe;
    attachment = new probes::Attachment(probes::attach_to_torch(coverage_limit()));
    attach_fit_hooks();
    if (attachment.load()->is_late) observe(probes::GpuStarted{});
  }
  return *attachment;
}

void watch_interpreter_exits(const void* interpreter_symbol) {
  probes::attach_exit_probe(interpreter_symbol, {exiting, replacing});
}

void interpreter_is_exiting() {
  // Daemon threads go on allocating while the interpreter frees their frames.
  tracking::set_stack_walker(nullptr);
  set_safe_point_request(nullptr);
  recorder::Recordings& recordings = current().recordings();
  recordings.freeze();
  sees_exit ? void(recordings.flush())
            : recordings.stop_all({{std::string(metadata::ended), "exit"}});
}

std::filesystem::path record_in(const std::filesystem::path& folder) {
  recorder::claim_for_job(folder);
  return record_in_claimed(folder);
}

std::filesystem::path record_in_claimed(const std::filesystem::path& folder) {
  const system::OwnOutput own;
  // One spelling, because the path also names the recording.
  std::filesystem::path absolute = std::filesystem::canonical(folder);
  current().recordings().start(absolute, /*with_machine=*/true);
  if (const auto failure = current().recordings().flush()) {
    current().recordings().stop(absolute, {});
    throw Error(*failure);
  }
  return absolute;
}

}  // namespace memgauge::monitor
