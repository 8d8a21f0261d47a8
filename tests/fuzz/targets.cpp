#include "targets.hpp"

#include <array>
#include <cstdlib>
#include <sstream>

#include "../cpp/support.hpp"
#include "analysis/compare/diff.hpp"
#include "analysis/report/report_builder.hpp"
#include "analysis/timeline/step_table.hpp"
#include "analysis/timeline/timeline_builder.hpp"
#include "formats/export/report_json.hpp"
#include "formats/export/timeline_json.hpp"
#include "formats/recording/framing.hpp"
#include "formats/recording/recording_reader.hpp"
#include "formats/snapshot/snapshot_reader.hpp"
#include "memgauge/error.hpp"
#include "model/bytes.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "sensors/cgroup.hpp"
#include "sensors/drm.hpp"
#include "sensors/kernel_text.hpp"
#include "sensors/process_memory.hpp"
#include "sensors/process_tree.hpp"

namespace memgauge::fuzz {
namespace {

/// All that `report`, `diff` and `export` do with what `read(watchers)` gives.
template <class Read>
bool use_fully(Read read) {
  analysis::ReportBuilder builder;
  analysis::UsePredictor uses;
  try {
    builder.add(
        read({[&](const History& history, const Event& next) { uses.learn(history, next); }}));
  } catch (const Error&) {
    return false;
  }
  const Report report = std::move(builder).finish({});
  formats::to_json(report);
  analysis::TimelineBuilder timeline(report.processes.at(0), std::move(uses), 400);
  const History history = read(timeline.watchers());
  formats::to_json(Timelines{{std::move(timeline).finish(history)}, {}, {}});
  analysis::StepTable table([](const StepRow&) {});
  table.finish(read(table.watchers()));
  try {
    analysis::compare(report, report);
  } catch (const Error&) {
    return false;  // It measured nothing.
  }
  return true;
}

/// Otherwise no mutation would get past the checksums.
std::string with_true_checksums(std::string_view input) {
  std::string file(input.substr(0, formats::file_header().size()));
  input.remove_prefix(file.size());
  while (input.size() >= formats::frame_header_size && input.starts_with("\xf7mg")) {
    const auto payload = input.substr(formats::frame_header_size, u32_at(input, 4));
    formats::append_frame(file, {static_cast<formats::FrameKind>(input[3]), std::string(payload)});
    input.remove_prefix(formats::frame_header_size + payload.size());
  }
  return file.append(input);
}

}  // namespace

bool recording(std::string_view input) {
  const std::string file = with_true_checksums(input);
  formats::find_last_checkpoint(file);
  return use_fully([&](const Watchers& watch) {
    std::istringstream in(file);
    return formats::read_recording(in, "input", watch);
  });
}

bool pickle(std::string_view input) {
  return use_fully([&](const Watchers& watch) {
    std::string_view rest = input;
    const auto source = [&rest](char* buffer, std::size_t size) {
      const std::size_t count = rest.copy(buffer, size);
      rest.remove_prefix(count);
      return count;
    };
    return formats::read_snapshot(source, "input", watch);
  });
}

bool kernel_text(std::string_view input) {
  static const testing::TemporaryFolder root;
  constexpr std::array names{"proc/self/cgroup",
                             "proc/self/mountinfo",
                             "cg/job/memory.max",
                             "cg/job/memory.current",
                             "cg/job/memory.stat",
                             "cg/job/memory.events",
                             "cg/job/memory.limit_in_bytes",
                             "cg/job/memory.usage_in_bytes",
                             "proc/meminfo",
                             "proc/vmstat",
                             "proc/7/status",
                             "proc/7/stat",
                             "proc/7/smaps_rollup",
                             "proc/7/fdinfo/3"};
  for (const char* name : names) {
    const std::string_view text = input.substr(0, input.find('\0'));
    root.write(name, std::string(text));
    input.remove_prefix(std::min(text.size() + 1, input.size()));
  }
  const std::filesystem::path proc = root.path() / "proc";
  sensors::read_cgroup_memory(root.path());
  sensors::read_machine_memory(proc);
  sensors::read_oom_kills(proc);
  sensors::read_resident_memory(proc / "7");
  sensors::read_unshared_memory(proc / "7");
  sensors::read_tree_pss(proc, 7);
  sensors::read_drm_usage(proc, std::array<std::int64_t, 1>{7});
  return true;
}

bool sizes(std::string_view input) {
  sensors::parse_amount(input);
  if (printable(printable(input)) != printable(input)) std::abort();
  std::uint64_t size = 0;
  try {
    size = parse_size(input);
  } catch (const Error&) {
    return false;
  }
  const auto error = static_cast<double>(parse_size(format_size(size))) / static_cast<double>(size);
  if (parse_size(std::to_string(size)) != size || error < 0.6 || error > 1.4) std::abort();
  return true;
}

}  // namespace memgauge::fuzz
