#include "formats/recording/run_folder.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <sstream>
#include <thread>

#include "formats/recording/framing.hpp"
#include "memgauge/error.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "system/locked_file.hpp"
#include "system/own_output.hpp"

namespace memgauge::formats {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view job_file = "job";
constexpr std::string_view replay_extension = ".replay";
constexpr std::string_view cut_extension = ".cut";
constexpr std::string_view unmonitored_prefix = "unmonitored-";
constexpr std::string_view no_job_id = "(none)";
constexpr std::streamoff longest_tail = 128 * mib;
/// A second in all, which a shared file system needs at most.
constexpr int job_id_attempts = 20;
constexpr std::chrono::milliseconds job_id_pause{50};

[[noreturn]] void fail(std::string_view action, const fs::path& path, int error) {
  throw Error("cannot " + std::string(action) + " " + in_quotes(path.string()) + ": " +
              describe_errno(error));
}

void create_folders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("create the folder", folder, error.value());
}

/// Returns an errno value, such as EEXIST, or 0.
int create_file(const fs::path& file, const std::string& content) {
  std::FILE* const stream = std::fopen(file.string().c_str(), "wbx");
  if (stream == nullptr) return errno;
  const bool is_written = std::fputs(content.c_str(), stream) >= 0;
  if (std::fclose(stream) == 0 && is_written) return 0;
  const int error = errno;
  std::error_code ignored;
  fs::remove(file, ignored);
  return error;
}

std::string first_line(const fs::path& file) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return "";
  std::string line(1024, '\0');
  std::ifstream(file).getline(line.data(), static_cast<std::streamsize>(line.size()));
  return std::string(trimmed(line));
}

/// Another node may have created the file and not yet written it.
std::string await_job_id(const fs::path& file) {
  for (int attempt = 0; attempt < job_id_attempts; ++attempt) {
    if (std::string id = first_line(file); !id.empty()) return id;
    std::this_thread::sleep_for(job_id_pause);
  }
  return "";
}

std::vector<fs::path> files_in(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (at->path().string().ends_with(extension)) files.push_back(at->path());
  }
  if (error) fail("read", folder, error.value());
  std::ranges::sort(files);
  return files;
}

bool has_ended_run(const fs::path& folder, const std::string& task) {
  return std::ranges::any_of(files_in(folder, machine_extension), [&task](const fs::path& file) {
    const std::string stem = file.stem().string();
    // A file that was created this instant is empty, and not yet locked.
    std::error_code ignored;
    return stem.substr(0, stem.rfind('-')) == task && !fs::is_empty(file, ignored) &&
           !system::LockedFile::has_writer(file);
  });
}

/// For somebody who names the folder above the runs.
std::string suggest_run(const fs::path& folder) {
  for (auto inner = files_in(folder, ""); !inner.empty(); inner.pop_back()) {
    if (!first_line(inner.back() / job_file).empty())
      return "; try " + in_quotes(inner.back().string());
  }
  return "";
}

ExitStatus read_exit(const fs::path& file) {
  ExitStatus status;
  status.running = system::LockedFile::has_writer(file);
  const std::string line = first_line(file);
  status.stopped = line == "stopped";
  const std::string stem = file.stem().string();
  const std::string_view number = std::string_view(stem).substr(stem.rfind('-') + 1);
  status.supervisor = parse_number<std::int64_t>(number.substr(0, number.find('_')));
  const auto words = split(line, ' ');
  if (words.size() != 2 && words.size() != 4) return status;
  if (words.size() == 4) status.rank = parse_number<std::int64_t>(words[3]);
  (words[0] == "signal" ? status.signal : status.code) = parse_number<int>(words[1]);
  status.running = false;
  return status;
}

std::optional<std::string> read_write_failure(const fs::path& recording) {
  const fs::path mark = fs::path(recording).concat(cut_extension);
  if (std::error_code error; !fs::exists(mark, error)) return std::nullopt;
  const std::string reason = first_line(mark);
  return reason.empty() ? "the disk was full" : printable(reason);
}

std::optional<std::string> describe_unrecorded(const fs::path& file) {
  const std::string name = file.filename().string();
  if (name.starts_with(unmonitored_prefix) && name.ends_with(".txt")) {
    const std::string line = first_line(file);
    return "a process ran without memgauge: " + printable(line.empty() ? name : line);
  }
  const fs::path recording = fs::path(file).replace_extension();
  std::error_code error;
  if (!name.ends_with(cut_extension) || fs::exists(recording, error)) return std::nullopt;
  return "a recording could not be written: " + read_write_failure(recording).value_or(name);
}

}  // namespace

void claim_folder(const fs::path& folder, const std::optional<std::string>& job,
                  const std::optional<std::string>& task) {
  const system::OwnOutput own;
  create_folders(folder);
  const fs::path file = folder / job_file;
  const std::string id = job ? in_quotes(*job) : std::string(no_job_id);
  const std::string refusal =
      in_quotes(folder.string()) + " already holds another job's recording; choose a new folder";
  // Recordings come after the job file, so look for them first.
  const bool has_recordings = !files_in(folder, recording_extension).empty();
  if (std::error_code error; has_recordings && !fs::exists(file, error)) throw Error(refusal);

  const int error = create_file(file, id + "\n");
  if (error == 0) return;
  if (error != EEXIST) fail("write in", folder, error);
  if (!job || await_job_id(file) != id || (task && has_ended_run(folder, *task)))
    throw Error(refusal);
}

void set_aside_ended_run(const fs::path& folder) {
  const system::OwnOutput own;
  if (first_line(folder / job_file).empty()) return;
  std::vector<fs::path> files = files_in(folder, recording_extension);
  if (files.empty()) return;
  for (const auto extension : {machine_extension, exit_extension, replay_extension, cut_extension})
    std::ranges::move(files_in(folder, extension), std::back_inserter(files));
  if (std::ranges::any_of(files, system::LockedFile::has_writer)) return;
  files.push_back(folder / job_file);
  const fs::path earlier = create_unique_folder(folder, "earlier");
  for (const fs::path& file : files) {
    std::error_code error;
    fs::rename(file, earlier / file.filename(), error);
    if (error) fail("move", file, error.value());
  }
}

fs::file_time_type claim_time(const fs::path& folder) {
  std::error_code ignored;
  return fs::last_write_time(folder / job_file, ignored);
}

void release_unused_folder(const fs::path& folder) {
  const system::OwnOutput own;
  if (!files_in(folder, recording_extension).empty() || !files_in(folder, exit_extension).empty()) {
    return;
  }
  std::error_code ignored;
  fs::remove(folder / job_file, ignored);
}

fs::path create_unique_folder(const fs::path& parent, const std::string& stem) {
  const system::OwnOutput own;
  create_folders(parent);
  for (int attempt = 1;; ++attempt) {
    fs::path folder = parent / (attempt == 1 ? stem : stem + "-" + std::to_string(attempt));
    std::error_code error;
    if (fs::create_directory(folder, error)) return folder;
    if (error && error != std::errc::file_exists) fail("create the folder", folder, error.value());
  }
}

void write_replay_result(const fs::path& recording, const ReplayResult& replayed) {
  const system::OwnOutput own;
  std::ofstream out(fs::path(recording).replace_extension(replay_extension));
  out << (replayed.is_faithful ? "faithful" : "unfaithful");
  if (replayed.setting) out << " cured_by=" << *replayed.setting;
  out << "\n";
}

std::optional<ReplayResult> read_replay_result(const fs::path& recording) {
  constexpr std::string_view marker = " cured_by=";
  const std::string line = first_line(fs::path(recording).replace_extension(replay_extension));
  if (line.find("faithful") == std::string::npos) return std::nullopt;
  ReplayResult replayed{line.starts_with("faithful"), std::nullopt};
  if (const std::size_t at = line.find(marker); at != std::string::npos) {
    replayed.setting = line.c_str() + at + marker.size();
  }
  return replayed;
}

std::string encode_exit(const ExitStatus& status) {
  if (status.stopped) return "stopped\n";
  return (status.signal ? "signal " + std::to_string(*status.signal)
                        : "code " + std::to_string(status.code.value_or(0))) +
         (status.rank ? " rank " + std::to_string(*status.rank) : "") + "\n";
}

void note_unmonitored(const fs::path& folder, const std::string& host, std::int64_t pid,
                      const std::string& line) {
  const system::OwnOutput own;
  const fs::path file =
      folder / (std::string(unmonitored_prefix) + host + "-" + std::to_string(pid) + ".txt");
  if (std::error_code error; !fs::exists(file, error)) std::ofstream(file) << line << "\n";
}

void note_write_failure(const fs::path& recording, const std::optional<std::string>& failure) {
  const system::OwnOutput own;
  const fs::path mark = fs::path(recording).concat(cut_extension);
  if (failure) {
    std::ofstream(mark) << *failure << "\n";
  } else {
    std::error_code ignored;
    fs::remove(mark, ignored);
  }
}

bool claim_verdict(const fs::path& folder, const std::string& name) {
  const system::OwnOutput own;
  return create_file(folder / (name + ".told"), "") != EEXIST;
}

RunFiles list_run(const fs::path& run, FileFilter is_wanted) {
  std::error_code error;
  const fs::file_status status = fs::status(run, error);
  if (error) fail("read", run, error.value());
  if (!fs::is_directory(status)) return {{run}, {}, {}};

  RunFiles files;
  for (const fs::path& file : files_in(run, "")) {
    if (auto sentence = describe_unrecorded(file)) files.unrecorded.push_back(std::move(*sentence));
    if (is_wanted != nullptr && !is_wanted(file)) continue;
    if (file.string().ends_with(recording_extension)) files.recordings.push_back(file);
    if (file.string().ends_with(machine_extension)) files.machines.push_back(file);
    if (file.string().ends_with(exit_extension)) files.commands.push_back(read_exit(file));
  }
  if (files.recordings.empty() && files.commands.empty()) {
    throw Error(in_quotes(run.string()) + " holds no recording (no .mgr file)" + suggest_run(run));
  }
  return files;
}

History read_recording(const fs::path& file, const Watchers& watch) {
  if (std::error_code error; !fs::is_regular_file(file, error)) {
    throw Error(in_quotes(file.string()) + " is not a regular file");
  }
  // Asked first: a writer that ends while we read must not look as if it had died.
  const bool still_written = system::LockedFile::has_writer(file);
  std::ifstream in(file, std::ios::binary);
  if (!in) fail("read", file, errno);
  History history = read_recording(in, file.string(), watch);
  history.still_written = still_written;
  history.write_failure = read_write_failure(file);
  return history;
}

History read_latest(const fs::path& file) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return read_recording(file);
  const bool still_written = system::LockedFile::has_writer(file);
  std::ifstream in(file, std::ios::binary);
  const std::string header = file_header(FrameReader(in, file.string()).version());
  const std::streamoff size = in.seekg(0, std::ios::end).tellg();
  for (std::streamoff length = 2 * mib; length < size && length <= longest_tail; length *= 4) {
    std::string tail(static_cast<std::size_t>(length), '\0');
    in.seekg(size - length).read(tail.data(), length);
    const auto start = find_last_checkpoint(tail);
    if (!start) continue;
    std::istringstream chunk(tail.replace(0, *start, header));
    History history = read_recording(chunk, file.string());
    history.lost_events = 0;
    history.write_failure = read_write_failure(file);
    history.still_written = still_written;
    return history;
  }
  return read_recording(file);
}

}  // namespace memgauge::formats
