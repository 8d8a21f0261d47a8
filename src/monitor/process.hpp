#pragma once

#include <filesystem>
#include <optional>

#include "monitor/monitor.hpp"
#include "probes/torch_probes.hpp"

// The one monitor of this process, through forks and until its exit.
namespace memgauge::monitor {

/// A forked child gets a new one, and its own files and threads, at its first call.
Monitor& current();

/// Null in a forked child that has not needed one.
Monitor* current_if_started();

/// Hooks PyTorch if it is loaded and not yet hooked. Nothing while it is not loaded.
std::optional<probes::Attachment> attach_to_torch();

/// Ends recordings properly even when the interpreter leaves through `_exit` or `exec`.
void watch_interpreter_exits(const void* interpreter_symbol);

/// Claims `folder` for this job and records there. Returns its absolute path. Throws Error.
std::filesystem::path record_in(const std::filesystem::path& folder);
/// The same for a folder that has been claimed.
std::filesystem::path record_in_claimed(const std::filesystem::path& folder);

/// The program is over; what follows is the interpreter's teardown.
void interpreter_is_exiting();

/// While this is set, a forked child is no worker: it joins none of its parent's recordings.
void set_forks_new_programs(bool is_so);

}  // namespace memgauge::monitor
