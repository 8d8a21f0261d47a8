#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

// What memgauge says about a run. Sizes are bytes. docs/report.md describes every field.
namespace memgauge {

/// Field name to the reason why that field has no value, or only an approximate one.
using Reasons = std::map<std::string, std::string>;

// Compiled programs hold the numbers of this file's enums, so a new value goes last.
enum class Outcome : std::uint8_t { finished, device_oom, killed, failed, running, unknown };
enum class Role : std::uint8_t { main, worker };

struct SourceLine {
  std::string file;
  std::uint32_t line = 0;
  std::string function;

  auto operator<=>(const SourceLine&) const = default;
};

/// A point in the program and in the run.
struct Place {
  std::optional<SourceLine> where;
  std::optional<std::string> stage;
  std::uint64_t step = 0;
  double seconds = 0;
  bool without_gradients = false;
};

struct LibraryLine {
  SourceLine where;
  std::uint64_t bytes = 0;
};

struct LineBytes {
  /// Empty for bytes whose allocation was not seen or had no Python stack.
  std::optional<SourceLine> where;
  std::uint64_t bytes = 0;
  /// The part of `bytes` that a backward pass allocated for this line's operations.
  std::uint64_t in_backward = 0;
  /// The part of `bytes` that packages allocated on this line's behalf, largest first.
  std::vector<LibraryLine> inside;
  /// Of what the line calls. It tends to stay the same when the line moves. Not in the JSON.
  std::uint64_t signature = 0;
  /// The part of `bytes` that cuBLAS keeps to work in, because this line was the first to need it.
  std::uint64_t workspaces = 0;
};

struct ModuleBytes {
  /// Empty for bytes that belong to no module.
  std::optional<std::string> name;
  std::uint64_t bytes = 0;
};

struct Categories {
  std::uint64_t parameters = 0;
  std::uint64_t gradients = 0;
  std::uint64_t optimizer = 0;
  std::uint64_t activations = 0;
  std::uint64_t temporaries = 0;
  std::uint64_t other = 0;
};

/// Tensors that are alike, in one layer or in several. What is not known is empty.
struct TensorRow {
  std::optional<std::vector<std::uint64_t>> shape{};
  std::optional<std::string> dtype{};
  std::optional<std::uint64_t> count{};
  /// Of all of them.
  std::uint64_t bytes = 0;
  /// A key of `Categories`, or "buffers", "workspaces" or "data".
  std::optional<std::string> category{};
  /// "operator" in the JSON.
  std::optional<std::string> made_by{};
  /// In these two, `*` stands for the numbers of layers.
  std::optional<std::string> module{};
  std::optional<std::string> holder{};
  std::optional<SourceLine> where{};
  std::optional<bool> read_again{};
};

/// What was live at a peak or at a failure. The categories, the modules, the lines and the tensors
/// each sum to all of it.
struct PeakReport {
  Place place;
  std::optional<Categories> categories;
  /// The part of `other` that cuBLAS keeps to work in.
  std::uint64_t workspaces = 0;
  /// Largest first.
  std::vector<ModuleBytes> modules;
  std::vector<LineBytes> lines;
  Reasons unknown;
  /// More parts of `other`: modules' buffers, and what the program made outside its passes.
  std::uint64_t buffers = 0;
  std::uint64_t data = 0;
  std::vector<TensorRow> tensors;
  /// Of all but the model and its optimizer: what this step or iteration made, and what is older.
  std::optional<std::uint64_t> from_this_pass;
  std::optional<std::uint64_t> from_earlier;
  std::optional<std::uint64_t> never_read;
};

struct FailedRequest {
  Place place;
  std::uint64_t bytes = 0;
  std::uint64_t allocated = 0;
  std::uint64_t reserved = 0;
  std::optional<std::uint64_t> device_free;
  std::optional<std::uint64_t> largest_hole;
  /// Of the capacity, what was neither reserved nor free. Where they are known,
  /// context + other_processes = outside.
  std::optional<std::uint64_t> outside;
  std::optional<std::uint64_t> context;
  std::optional<std::uint64_t> other_processes;
};

/// Allocated bytes at the ends of steps, in the later half of the run.
struct AfterSteps {
  std::uint64_t lowest = 0;
  std::uint64_t highest = 0;
};

/// A stretch of the run, up to this moment: its lowest level after a step, and its highest level.
struct TrendPoint {
  double seconds = 0;
  std::uint64_t step = 0;
  std::uint64_t allocated = 0;
  std::uint64_t peak = 0;
};

/// The fullest that the driver saw a device. tensors + cache + outside + free = total, and where
/// they are known, context + other_processes = outside.
struct Breakdown {
  std::uint64_t total = 0;
  std::uint64_t tensors = 0;
  std::uint64_t cache = 0;
  std::uint64_t outside = 0;
  std::optional<std::uint64_t> context;
  std::optional<std::uint64_t> other_processes;
  std::uint64_t free = 0;
  std::uint64_t step = 0;
  bool unified = false;
  Reasons unknown;
};

struct DeviceReport {
  std::string device;
  std::optional<std::string> name;
  std::string source;
  std::optional<std::uint64_t> capacity;
  /// What the allocator could have of that: at its last failure, or else at the end.
  std::optional<std::uint64_t> room;
  std::uint64_t events = 0;
  std::uint64_t allocated = 0;
  std::optional<std::uint64_t> reserved;
  /// At the driver's last reading.
  std::optional<std::uint64_t> device_free;
  std::uint64_t peak_allocated = 0;
  std::optional<std::uint64_t> peak_reserved;
  std::uint64_t ooms = 0;
  std::uint64_t retries = 0;
  std::uint64_t cache_releases = 0;
  std::uint64_t segments_allocated = 0;
  std::optional<AfterSteps> after_steps;
  std::vector<TrendPoint> trend;
  std::optional<FailedRequest> last_oom;
  std::optional<std::string> allocator_settings;
  std::optional<double> memory_fraction;
  PeakReport at_peak;
  std::optional<Breakdown> breakdown;
  Reasons unknown;
  Reasons estimates;
  /// What was live at `last_oom`.
  std::optional<PeakReport> at_failure;
};

/// `begin`, `end` and `retained` belong to the call that reached `peak`.
struct StageReport {
  std::string name;
  std::string device;
  bool automatic = false;
  std::uint64_t calls = 0;
  std::uint64_t peak = 0;
  std::optional<std::uint64_t> peak_reserved;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::int64_t retained = 0;
  std::int64_t retained_total = 0;
  std::uint64_t retained_most = 0;
};

/// The text of lines, by a cell's name and the line's number.
using CellSources = std::map<std::string, std::map<std::string, std::string>>;

/// One run of a notebook's cell, on one device.
struct CellReport {
  std::string name;
  std::string device;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t peak = 0;
  /// The type of the exception that ended it.
  std::optional<std::string> exception;
};

/// Page-locked host memory. PyTorch rounds each block up, and keeps it for reuse.
struct PinnedReport {
  std::uint64_t peak = 0;
  /// At the end: what was locked, and what the first user of each block had asked for.
  std::uint64_t locked = 0;
  std::uint64_t requested = 0;
};

struct ProcessReport {
  std::int64_t pid = 0;
  std::int64_t parent_pid = 0;
  std::string hostname;
  std::string program;
  /// The file that this was read from.
  std::string recording;
  std::optional<std::int64_t> rank;
  Role role = Role::main;
  /// Which start of its rank this was, from 1, and how many there were.
  std::uint64_t attempt = 1;
  std::uint64_t attempts = 1;
  /// Its children that made tensors, listed or not.
  std::uint64_t workers = 0;
  bool is_snapshot = false;
  Outcome outcome = Outcome::unknown;
  std::optional<int> exit_code;
  std::optional<std::string> exception;
  /// Seconds since the Unix epoch.
  double started = 0;
  double seconds = 0;
  std::uint64_t steps = 0;
  /// Over the later half of the steps.
  std::optional<double> seconds_per_step;
  std::optional<std::uint64_t> rss;
  std::optional<std::uint64_t> peak_rss;
  /// The most pages that a forked process had to itself.
  std::optional<std::uint64_t> peak_unshared;
  /// At the last reading: freed by the program, and kept by malloc. An estimate.
  std::optional<std::uint64_t> malloc_free;
  std::optional<PinnedReport> pinned;
  std::uint64_t lost_events = 0;
  /// Left out on purpose, to keep the recording small.
  std::uint64_t dropped_events = 0;
  std::vector<DeviceReport> devices;
  std::vector<StageReport> stages;
  /// The stages that were open when the recording ended.
  std::vector<std::string> open_stages;
  Reasons unknown;
  /// Host memory that a dry run left unfilled, at most, because it skipped work on weights.
  std::uint64_t skipped_host = 0;
  /// In a notebook: the cells that took or freed memory, oldest first.
  std::vector<CellReport> cells;
  /// The cells' lines that the report may name.
  CellSources cell_sources;
};

/// A job's share of one machine. The peaks are sampled, so they can be too low.
struct HostReport {
  std::string hostname;
  /// The file that this was read from.
  std::string recording;
  /// At the last reading.
  std::optional<std::uint64_t> pss;
  std::optional<std::uint64_t> shm;
  std::optional<std::uint64_t> cgroup;
  std::optional<std::uint64_t> peak_pss;
  std::optional<std::uint64_t> peak_shm;
  std::optional<std::uint64_t> shm_capacity;
  std::optional<std::uint64_t> peak_cgroup;
  std::optional<std::uint64_t> cgroup_limit;
  std::optional<std::uint64_t> peak_memory;
  std::optional<std::uint64_t> memory_capacity;
  std::optional<std::uint64_t> oom_kills;
  Reasons unknown;
};

/// Findings of equal severity are listed in this order.
enum class Kind : std::uint8_t {
  host_limit,
  leak,
  gc_cycle,
  outside_allocator,
  fragmentation,
  batch_spike,
  too_large,
  host_leak,
  worker_growth,
  rank_imbalance,
  growing,
  alloc_retries,
  wasteful_release,
  caught_oom,
  waste
};

/// Why, where `Kind` says what happened. docs/causes.md explains each.
enum class Cause : std::uint8_t {
  graph_without_backward,
  kept_after_use,
  checkpoint_copy,
  earlier_model,
  exception,
  untrained_gradients,
  checkpointing_off,
  optimizer_temporaries,
  logits,
  attention_matrix,
  broadcast,
  hooks,
  prefetch
};

enum class Severity : std::uint8_t { error, warning, note };
enum class Replay : std::uint8_t { not_run, cured, no_cure, unfaithful };

/// One line of the reasons for a finding. Without a label it continues the one before.
struct Evidence {
  std::string label;
  std::string text;
  std::optional<SourceLine> where{};
};

/// docs/findings.md explains each kind.
struct Finding {
  Kind kind{};
  Severity severity{};
  std::string summary;
  std::string advice;
  std::vector<Evidence> evidence;
  std::string hostname;
  std::optional<std::int64_t> pid;
  std::optional<std::int64_t> rank;
  std::string device;
  std::optional<SourceLine> where;
  std::optional<std::string> holder;
  /// For each iteration instead, where `per_iteration` is set: the loop has no steps.
  std::optional<std::uint64_t> bytes_per_step;
  bool per_iteration = false;
  std::optional<std::uint64_t> fail_step;
  std::optional<std::uint64_t> predicted_fail_step;
  /// From the end of the recording to the predicted failure, at the latest pace.
  std::optional<double> seconds_left;
  Replay replay = Replay::not_run;
  std::optional<std::string> cured_by;
  std::optional<Cause> cause;
  /// What the cause takes.
  std::optional<std::uint64_t> bytes_at_stake;
};

/// A way in which the virtual GPU's figures may differ from a real one's.
struct Caveat {
  std::string kind;
  /// "low", or "either": whether they can be too low, or too high as well.
  std::string errs;
  std::string summary;
  std::optional<SourceLine> where;
  /// By how many bytes. Empty if that is not known.
  std::optional<std::uint64_t> size{};
  /// False if it cannot change the answer.
  bool matters = true;
};

/// The rank whose failure the others followed.
struct FirstFailure {
  std::string hostname;
  std::int64_t pid = 0;
  std::int64_t rank = 0;
  std::uint64_t attempt = 1;
  /// Completed steps.
  std::uint64_t step = 0;
  std::string cause;
  std::optional<SourceLine> where;
};

/// `fit` ended the program.
struct Stop {
  /// "seconds", "steps", "loop", "missing_call" or "missing_gpu". `detail` names what is missing.
  std::string reason;
  std::string detail;
  std::optional<SourceLine> where;
};

using ByteRange = std::array<std::uint64_t, 2>;

/// docs/fit.md describes every field.
struct Fit {
  /// Empty if the trial gave no answer.
  std::optional<bool> fits;
  bool complete = false;
  std::string summary;
  std::uint64_t steps = 0;
  std::optional<std::uint64_t> headroom;
  std::optional<std::uint64_t> needs;
  std::optional<std::int64_t> largest;
  /// Presets that hold all that was reserved, and those that hold only the tensors.
  std::vector<std::string> gpus;
  std::vector<std::string> tight_gpus;
  /// The lowest and highest that `needs` may be on a real GPU.
  std::optional<ByteRange> needs_range;
  std::optional<bool> certain;
  /// Of the process that needs the most.
  std::optional<std::uint64_t> host_needs;
  /// For a job that does not fit: its fullest GPU in a run without a limit.
  std::optional<DeviceReport> full_size;
};

struct Report {
  bool is_virtual = false;
  /// False if a recording is missing, truncated or damaged, so that a peak may be too low.
  bool complete = true;
  Outcome outcome = Outcome::unknown;
  /// How the command ended, when `memgauge run` saw it end.
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::vector<ProcessReport> processes;
  /// The place of the process that a summary should be about.
  std::optional<std::size_t> focus;
  /// Workers and restarts past the few that are listed.
  std::uint64_t unlisted_processes = 0;
  std::optional<FirstFailure> first_failure;
  std::vector<HostReport> hosts;
  /// The gravest first. The first is the verdict.
  std::vector<Finding> findings;
  std::vector<Caveat> caveats;
  std::optional<Stop> stop;
  std::optional<Fit> fit;
  /// What a reader should know about the measurement itself: damage, fallbacks.
  std::vector<std::string> notices;
};

}  // namespace memgauge
