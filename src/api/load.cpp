#include <utility>

#include "analysis/report_builder.hpp"
#include "formats/report_json.hpp"
#include "formats/run_folder.hpp"
#include "memgauge/memgauge.hpp"

namespace memgauge {

Report load(const std::filesystem::path& run) {
  const formats::RunFiles files = formats::list_run(run);
  analysis::ReportBuilder builder;
  std::size_t unreadable = 0;
  for (const std::filesystem::path& file : files.recordings) {
    try {
      builder.add(formats::read_recording(file), formats::read_cure(file));
    } catch (const Error& error) {
      // One bad file must not hide the rest of the job.
      if (++unreadable == files.recordings.size() && files.commands.empty()) throw;
      builder.add_unreadable(error.what());
    }
  }
  for (const std::filesystem::path& file : files.machines) {
    try {
      builder.add_machine(formats::read_recording(file));
    } catch (const Error& error) {
      builder.add_notice(error.what());
    }
  }
  return std::move(builder).finish(files.commands);
}

std::string to_json(const Report& report) { return formats::to_json(report); }

}  // namespace memgauge
