#include "api/load.hpp"

#include <algorithm>

#include "formats/export/report_json.hpp"
#include "formats/history_file.hpp"
#include "memgauge/memgauge.hpp"
#include "monitor/process.hpp"
#include "recorder/job.hpp"
#include "system/system.hpp"

namespace memgauge {
namespace {

namespace fs = std::filesystem;

double size_of(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  return error ? 1 : static_cast<double>(size + 1);
}

formats::RunFiles list(const fs::path& run, bool this_host_only) {
  return formats::list_run(run, this_host_only ? recorder::is_of_this_host : nullptr);
}

/// A report outlives the current folder.
std::string anchored(const fs::path& path) {
  std::error_code error;
  const fs::path whole = fs::absolute(path, error);
  return (error ? path : whole).string();
}

}  // namespace

Report api::load(const fs::path& run, const Progress& progress, bool this_host_only) {
  const formats::RunFiles files = list(run, this_host_only);
  double total = 0;
  for (const fs::path& file : files.recordings) total += size_of(file);
  analysis::ReportBuilder builder;
  if (this_host_only) builder.cover_one_node();
  for (const std::string& why : files.unrecorded) builder.add_gap(why);
  std::size_t unreadable = 0;
  double done = 0;
  for (const fs::path& file : files.recordings) {
    const double from = std::exchange(done, std::min(done + (size_of(file) / total), 1.0));
    try {
      builder.add(formats::read_history(file, {.progress = part_of(progress, from, done)}),
                  formats::read_replay_result(file));
    } catch (const Error& error) {
      // One bad file must not hide the rest of the job.
      if (++unreadable == files.recordings.size() && files.commands.empty()) throw;
      builder.add_unreadable(error.what());
    }
    if (progress) progress(done);
  }
  for (const fs::path& file : files.machines) {
    try {
      builder.add_machine(formats::read_history(file));
    } catch (const Error& error) {
      builder.add_notice(error.what());
    }
  }
  Report report = std::move(builder).finish(files.commands);
  for (ProcessReport& process : report.processes) process.recording = anchored(process.recording);
  for (HostReport& host : report.hosts) host.recording = anchored(host.recording);
  return report;
}

Report api::load_as_if_ended(const fs::path& run, const recorder::MetadataList& ending) {
  if (const auto failure = monitor::current().recordings().flush()) throw Error(*failure);
  const std::vector<fs::path> files = list(run, false).recordings;
  const auto own = std::ranges::find_if(files, [](const fs::path& file) {
    return file.stem().string().ends_with("-" + std::to_string(system::process_id()));
  });
  if (own == files.end()) throw Error("its recording has been deleted");
  History history = formats::read_latest_history(*own);
  history.still_written = false;
  for (const auto& [key, value] : ending) {
    history.ledger.apply(history.ledger.state().time,
                         event::Metadata{DeviceId::process, history.catalog.intern(key),
                                         history.catalog.intern(value)});
  }
  analysis::ReportBuilder builder;
  builder.add(std::move(history));
  return std::move(builder).finish({});
}

api::Follower::Follower(const fs::path& run, bool this_host_only)
    : run_(anchored(run)), this_host_only_(this_host_only) {}

Report api::Follower::look() {
  formats::RunFiles files = list(run_, this_host_only_);
  std::erase_if(files.recordings, [this](auto& file) { return ended_files_.contains(file); });
  std::vector<History> going;
  for (const fs::path& file : files.recordings) {
    try {
      History history = formats::read_latest_history(file);
      // Without an ending it may be on another node, whose lock does not show here.
      if (!analysis::has_ending(history)) {
        going.push_back(std::move(history));
        continue;
      }
      ended_.add(std::move(history), formats::read_replay_result(file));
      ended_files_.insert(file);
    } catch (const Error&) {
      if (file == run_) throw;  // Otherwise it was created a moment ago.
    }
  }
  analysis::ReportBuilder builder = ended_;
  for (const std::string& why : files.unrecorded) builder.add_gap(why);
  for (History& history : going) builder.add(std::move(history));
  for (const fs::path& file : files.machines) {
    try {
      builder.add_machine(formats::read_latest_history(file));
    } catch (const Error&) {
      continue;
    }
  }
  return std::move(builder).finish(files.commands);
}

Report load(const fs::path& run) { return api::load(run, {}); }

std::string to_json(const Report& report) { return formats::to_json(report); }

}  // namespace memgauge
