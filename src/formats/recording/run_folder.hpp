#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/recording/recording_reader.hpp"
#include "ledger/history.hpp"
#include "model/exit_status.hpp"
#include "model/replay_result.hpp"

// A run's folder holds a `job` file, one `.mgr` per process and, per supervisor, an `.exit` and a
// `.host`.
namespace memgauge::formats {

constexpr std::string_view exit_extension = ".exit";
/// In the format of a recording, but of a machine rather than a process.
constexpr std::string_view machine_extension = ".host";

/// Makes `folder` the folder of `job`. Without a job id, no other caller can share it.
/// Throws Error if it cannot be written or holds another job, or if a run in `task` has ended
/// there.
void claim_folder(const std::filesystem::path& folder, const std::optional<std::string>& job,
                  const std::optional<std::string>& task);

/// Moves the files of a run that has ended into `earlier`, `earlier-2` and so on, inside its
/// folder. Throws Error.
void set_aside_ended_run(const std::filesystem::path& folder);

/// When that was first done.
std::filesystem::file_time_type claim_time(const std::filesystem::path& folder);

/// Undoes `claim_folder` if nothing else was written there.
void release_unused_folder(const std::filesystem::path& folder);

/// Creates `parent/stem`, or `stem-2` and so on if that exists. Throws Error.
std::filesystem::path create_unique_folder(const std::filesystem::path& parent,
                                           const std::string& stem);

/// These keep it in a `.replay` file beside the recording.
void write_replay_result(const std::filesystem::path& recording, const ReplayResult& replayed);
std::optional<ReplayResult> read_replay_result(const std::filesystem::path& recording);

/// The content of an `.exit` file.
std::string encode_exit(const ExitStatus& status);

/// Leaves `line` in the folder, about a process of the job that is not recorded.
void note_unmonitored(const std::filesystem::path& folder, const std::string& host,
                      std::int64_t pid, const std::string& line);

/// Keeps a `.cut` file beside a recording for as long as there is a `failure` to write it. A full
/// disk may take only its name.
void note_write_failure(const std::filesystem::path& recording,
                        const std::optional<std::string>& failure);

struct RunFiles {
  std::vector<std::filesystem::path> recordings;
  std::vector<std::filesystem::path> machines;
  std::vector<ExitStatus> commands;
  /// A sentence for each process that has no recording.
  std::vector<std::string> unrecorded{};
};

/// True for the first caller with this name.
bool claim_verdict(const std::filesystem::path& folder, const std::string& name);

using FileFilter = bool (*)(const std::filesystem::path&);

/// `run` is a run's folder or one recording. Throws Error if it holds nothing of a run.
RunFiles list_run(const std::filesystem::path& run, FileFilter is_wanted = nullptr);

/// Throws Error.
History read_recording(const std::filesystem::path& file, const Watchers& watch = {});

/// The same from its last chunk alone. All totals and peaks are there, but no count of lost events.
History read_latest(const std::filesystem::path& file);

}  // namespace memgauge::formats
