#include <exception>
#include <utility>

#include "memgauge/memgauge.hpp"
#include "model/metadata.hpp"
#include "model/text.hpp"
#include "monitor/process.hpp"
#include "system/gaps.hpp"
#include "system/system.hpp"
#include "system/warning.hpp"

namespace memgauge {
namespace {

monitor::Monitor& attached_monitor() {
  static std::atomic<bool> is_attached{false};
  if (!is_attached) is_attached = attach();
  return monitor::current();
}

/// A mistyped name would otherwise read as zeros.
std::string_view checked(std::string_view device) {
  if (device == "cpu" || device == "host" || device == "pinned") return device;
  for (const std::string_view kind : {"cuda:", "xpu:"}) {
    if (!device.starts_with(kind)) continue;
    const std::string_view digits = device.substr(kind.size());
    const auto index = parse_number<unsigned>(digits);
    if (index && std::to_string(*index) == digits) return device;
  }
  // Python may be feeding the monitor another kind's counters.
  if (!device.empty() && monitor::current().metadata(device, metadata::source)) return device;
  throw Error(in_quotes(device) + " is not a device; write one like 'cuda:0', 'cpu' or 'host'");
}

}  // namespace

bool attach() {
  const auto attachment = monitor::attach_to_torch();
  // Only Python can take the snapshot that a late start needs.
  if (attachment && attachment->is_late &&
      system::find_loaded_symbol("Py_IsInitialized") == nullptr) {
    const char* const why = "CUDA was in use before memgauge::attach, so it is not measured";
    system::warn_once("late", why);
    system::note_gap(why);
  }
  return attachment.has_value();
}

Stage::Stage(std::string_view name) : id_(index_of(attached_monitor().begin_stage(name))) {}

Stage::~Stage() {
  try {
    end();
  } catch (const std::exception& error) {
    system::warn_once("stage", error.what());
  }
}

void Stage::end() {
  if (!result_) result_ = monitor::current().end_stage(static_cast<StageId>(id_));
}

StageResult Stage::result() const {
  return result_ ? *result_ : monitor::current().peek_stage(static_cast<StageId>(id_));
}

StageFigures Stage::operator[](const std::string& device) const {
  return result()[std::string(checked(device))];
}

Reading read(std::string_view device) { return attached_monitor().read(checked(device)); }

std::optional<std::uint64_t> read_free(std::string_view device) {
  return attached_monitor().read_free(checked(device));
}

void step() { attached_monitor().tracker().mark_step(); }

Recording::Recording(const std::filesystem::path& folder) {
  attach();
#ifdef __GLIBC__
  if (!monitor::current().metadata("", metadata::program)) {
    monitor::current().set_metadata("", metadata::program, program_invocation_short_name);
  }
#endif
  folder_ = monitor::record_in(folder);
}

Recording::~Recording() {
  try {
    stop();
  } catch (const std::exception& error) {
    system::warn_once("recording", error.what());
  }
}

void Recording::stop() {
  if (const auto folder = std::exchange(folder_, std::nullopt)) {
    monitor::current().recordings().stop(*folder, {{std::string(metadata::ended), "stopped"}});
  }
}

}  // namespace memgauge
