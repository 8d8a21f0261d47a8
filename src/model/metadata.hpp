#pragma once

#include <string_view>

// The keys of event::Metadata. Values are text; numbers are decimal.
namespace memgauge::metadata {

// About the process.
constexpr std::string_view pid = "pid";
constexpr std::string_view parent_pid = "parent_pid";
constexpr std::string_view hostname = "hostname";
/// The script's or module's name. Never its arguments, which may hold secrets.
constexpr std::string_view program = "program";
constexpr std::string_view rank = "rank";
/// As the launcher tells them: how many ranks there are, and how often it has started them anew.
constexpr std::string_view world_size = "world_size";
constexpr std::string_view restarts = "restarts";
/// Unix time in microseconds at which the events' clock read zero.
constexpr std::string_view clock_start = "clock_start";
/// The events' clock when the recording began.
constexpr std::string_view recording_start = "recording_start";
constexpr std::string_view is_virtual = "virtual";
/// Where the interpreter's code lies: a `FolderKind`'s number, a blank and a folder on each line.
constexpr std::string_view code_folders = "code_folders";
/// What release 0.1 has in its place: Python's, memgauge's and PyTorch's folders, one to a line.
constexpr std::string_view library_folders = "library_folders";
/// The type of the exception that ended the program.
constexpr std::string_view exception = "exception";
/// Present when that exception is, or was caused by, a device running out of memory. It is
/// "library" if the words are not those of PyTorch's allocator, "torch" if they are, or else "1".
constexpr std::string_view exception_is_oom = "exception_is_oom";
/// Present when it is one of the vague errors that CUDA's libraries also give on a full GPU.
constexpr std::string_view exception_may_be_oom = "exception_may_be_oom";
/// Present when it says that the host refused memory.
constexpr std::string_view exception_is_host_oom = "exception_is_host_oom";
/// Present when it passes on the error of another thread or process.
constexpr std::string_view exception_is_relayed = "exception_is_relayed";
/// Its traceback, innermost first: a line number, a blank and a file on each line.
constexpr std::string_view exception_lines = "exception_lines";
/// Present when that exception says that shared memory ran out.
constexpr std::string_view exception_is_shm = "exception_is_shm";
/// Present when that exception says that another rank went away.
constexpr std::string_view exception_is_peers = "exception_is_peers";
/// Unix time in microseconds at which it was seen.
constexpr std::string_view exception_time = "exception_time";
/// In a launcher: a rank, a blank and the signal that killed it on each line.
constexpr std::string_view killed_ranks = "killed_ranks";
constexpr std::string_view exit_code = "exit_code";
/// Present once the process is seen to have an optimizer and a model in training mode.
constexpr std::string_view trains = "trains";
/// Present when there was a backward pass or a step before the recording began.
constexpr std::string_view trained_before = "trained_before";
/// Present once a kernel may have read a tensor without passing the operator layer.
constexpr std::string_view unseen_kernels = "unseen_kernels";
/// The events' clock when the process was last warned of growth. In release 0.1 it is 1.
constexpr std::string_view was_warned = "was_warned";
/// How many references the last search for tensors' holders, or for host memory's, had followed
/// when it gave up. Empty if it did not.
constexpr std::string_view search_gave_up = "search_gave_up";
constexpr std::string_view host_search_gave_up = "host_search_gave_up";
/// Present when the process was forked from another of the job, and so shares its pages.
constexpr std::string_view forked = "forked";
/// In a Ray job: "driver", or "worker" for a process that is killed once it is no longer needed.
constexpr std::string_view pool_role = "pool_role";
/// Present when multiprocessing started it as a new Python.
constexpr std::string_view spawned = "spawned";
/// The rest of the key is a number, a blank and a module's class. The value is the module's name.
constexpr std::string_view module_prefix = "module.";
/// Why the recording ended while the process went on: "stopped" or "exec". Or "exit", where
/// the exit code cannot be had, or "shutdown" for a notebook's kernel that was asked to end.
constexpr std::string_view ended = "ended";
/// The rest of the key is the file name that Python has for a notebook's cell. The value has
/// the name of each of its last runs on a line, the newest first: "Cell 7".
constexpr std::string_view cell_prefix = "cell.";
/// The rest of the key is a line number, a blank and such a file name. The value is that line.
constexpr std::string_view cell_line_prefix = "cell_line.";

// About a process under `fit`.
/// Why it stopped itself (see `Stop`), what was missing, and where, in the form of
/// `exception_lines`.
constexpr std::string_view stopped_by = "stopped_by";
constexpr std::string_view stop_detail = "stop_detail";
constexpr std::string_view stop_lines = "stop_lines";
/// The rest of the key is a stack in that form, where an invented value was read. The value is
/// what it decided, which is one of the next three.
constexpr std::string_view value_read_prefix = "value_read.";
constexpr std::string_view steered_branch = "branch";
constexpr std::string_view steered_size = "shape";
constexpr std::string_view steered_to_nothing = "empty";
/// The stack of the last such read, and the steps that were done by then.
constexpr std::string_view last_steering = "last_steering";
constexpr std::string_view last_steering_step = "last_steering_step";
/// The stack of the last read whose value has caused an exception, and that exception's type.
constexpr std::string_view last_value_error = "last_value_error";
constexpr std::string_view last_value_error_type = "last_value_error_type";
/// Present when a value that mattered was invented only because it was too large.
constexpr std::string_view over_value_budget = "over_value_budget";
/// Of the trainable parameters, in a run whose forward pass was steered. Empty if few have none.
constexpr std::string_view percent_without_gradient = "percent_without_gradient";
/// The rest of the key is a library whose own memory the virtual GPU cannot know. The value is
/// the most bytes that were estimated for it.
constexpr std::string_view guessed_prefix = "guessed.";
/// The most host memory at one time that stayed unfilled because work on weights was skipped.
constexpr std::string_view skipped_host_bytes = "skipped_host_bytes";

// About a device.
constexpr std::string_view name = "name";
constexpr std::string_view uuid = "uuid";
constexpr std::string_view pci_address = "pci_address";
/// Present when the GPU shares the host's memory.
constexpr std::string_view unified = "unified";
constexpr std::string_view capacity = "capacity";
/// "hooks" unless set to "counters" or "snapshot".
constexpr std::string_view source = "source";
constexpr std::string_view allocator_settings = "allocator_settings";
constexpr std::string_view memory_fraction = "memory_fraction";

// A machine's recording has these devices. The cgroup's capacity is its limit.
constexpr std::string_view pss_device = "pss";
constexpr std::string_view shm_device = "shm";
constexpr std::string_view cgroup_device = "cgroup";
/// All of the machine's memory, less what the kernel says is available.
constexpr std::string_view memory_device = "memory";
/// Processes of the cgroup, or of the machine, that the kernel has killed for memory since the
/// recording began.
constexpr std::string_view oom_kills = "oom_kills";
/// Whether the kernel kills the whole cgroup at its limit: "yes", "no" or "unknown".
constexpr std::string_view kills_together = "kills_together";

// About either. The rest of the key names a figure, and the value is the reason.
constexpr std::string_view unknown_prefix = "unknown.";
constexpr std::string_view estimate_prefix = "estimate.";
/// The value is a sentence for the report's reader.
constexpr std::string_view notice_prefix = "notice.";
/// The same about something that went unmeasured, which makes the report incomplete. An empty
/// value takes it back.
constexpr std::string_view unmeasured_prefix = "unmeasured.";

}  // namespace memgauge::metadata
