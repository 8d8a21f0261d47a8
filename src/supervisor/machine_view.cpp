#include "supervisor/machine_view.hpp"

#include <algorithm>
#include <map>

#include "formats/recording/framing.hpp"
#include "formats/recording/run_folder.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "sensors/cgroup.hpp"
#include "sensors/drm.hpp"
#include "sensors/kernel_text.hpp"
#include "sensors/process_memory.hpp"
#include "sensors/process_tree.hpp"
#include "system/locked_file.hpp"
#include "system/system.hpp"

namespace memgauge::supervisor {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_users = 5;
constexpr std::string_view notebook_runner = "memgauge_startup.run_notebook";

void keep_largest(std::vector<MemoryUser>& users) {
  std::ranges::sort(users, std::greater{}, &MemoryUser::bytes);
  users.resize(std::min(users.size(), most_users));
}

/// What a Python was told to run. Never `-c`'s code or an argument, which may hold secrets.
std::string script_in(std::string_view command_line) {
  const std::vector<std::string_view> words = split(command_line, '\0');
  const auto name_of = [](std::string_view path) {
    return std::string(path.substr(path.rfind('/') + 1));
  };
  if (words.empty() || !name_of(words.front()).starts_with("python")) return "";
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with('-')) return name_of(word);
    if (word == "-") return "";
    // Options may be joined, as in `-um`, and these four take a value.
    const std::size_t option =
        word.starts_with("--") ? std::string::npos : word.find_first_of("cmWX");
    if (option == std::string::npos) continue;
    std::string_view value = word.substr(option + 1);
    if (value.empty() && ++i < words.size()) value = words[i];
    if (word[option] == 'c') return "";
    if (word[option] != 'm') continue;
    return value == notebook_runner && i + 1 < words.size() ? name_of(words[i + 1])
                                                            : "-m " + std::string(value);
  }
  return "";
}

}  // namespace

MachineView::MachineView()
    : root_(system::environment_value("MEMGAUGE_LIMITS_ROOT").value_or("/")) {}

MemoryUser MachineView::user(std::int64_t pid, std::optional<std::uint64_t> bytes) const {
  const auto name = sensors::read_text(root_ / "proc" / std::to_string(pid) / "comm");
  const std::string script = script_of(pid);
  return {pid, printable(trimmed(name.value_or(""))) + (script.empty() ? "" : " " + script), bytes};
}

std::string MachineView::script_of(std::int64_t pid) const {
  return printable(
      script_in(sensors::read_text(root_ / "proc" / std::to_string(pid) / "cmdline").value_or("")));
}

void MachineView::add_gpus(std::vector<MemoryPool>& pools,
                           const std::vector<std::int64_t>* only) const {
  const auto label = [&pools] { return "GPU " + std::to_string(pools.size()); };
  for (const std::string& uuid : nvml_.list().value.value_or(std::vector<std::string>{})) {
    const auto [memory, reason] = nvml_.read(uuid, std::nullopt);
    const sensors::GpuProcesses listing = nvml_.list_processes(uuid);
    MemoryPool pool{label(), memory ? printable(listing.name) : reason, 0, 0, {}};
    if (memory) {
      pool.used = saturating_sub(memory->total, memory->free);
      pool.total = memory->total;
    }
    for (const auto& [pid, bytes] : listing.processes) {
      if (only == nullptr || std::ranges::count(*only, pid) > 0)
        pool.users.push_back(user(pid, bytes));
    }
    keep_largest(pool.users);
    pools.push_back(std::move(pool));
  }
  for (const sensors::AmdCard& card : sensors::list_amd_cards(root_ / "sys/class/drm")) {
    pools.push_back({label(), "AMD " + card.pci_address, card.vram_used, card.vram_total, {}});
  }
}

std::vector<MemoryPool> MachineView::pools_of(const std::vector<std::int64_t>* only) const {
  std::vector<MemoryPool> pools;
  add_gpus(pools, only);
  const fs::path proc = root_ / "proc";
  if (const auto memory = sensors::read_machine_memory(proc)) {
    MemoryPool pool{
        "Host", "", saturating_sub(memory->total, memory->available), memory->total, {}};
    for (const std::int64_t pid : only == nullptr ? sensors::list_processes(proc) : *only) {
      const auto resident = sensors::read_resident_memory(proc / std::to_string(pid));
      if (resident) pool.users.push_back({pid, "", resident->now});
    }
    keep_largest(pool.users);
    for (MemoryUser& each : pool.users) each = user(each.pid, each.bytes);
    pools.push_back(std::move(pool));
  }
  if (only != nullptr) return pools;  // The rest are our own limits.
  if (const auto group = sensors::read_cgroup_memory(root_).value; group && group->limit) {
    pools.push_back({"cgroup", "", group->working_set, *group->limit, {}});
  }
  if (const auto shm = sensors::read_shared_memory(root_ / "dev/shm")) {
    pools.push_back({"/dev/shm", "", saturating_sub(shm->total, shm->available), shm->total, {}});
  }
  return pools;
}

std::vector<fs::path> MachineView::folders_written_by(std::int64_t pid) const {
  std::vector<fs::path> folders;
  const fs::path descriptors = root_ / "proc" / std::to_string(pid) / "fd";
  for (const std::string& number : sensors::list_folder(descriptors)) {
    std::error_code ignored;
    const fs::path file = fs::read_symlink(descriptors / number, ignored);
    const bool is_ours = file.extension() == formats::recording_extension ||
                         file.extension() == formats::exit_extension;
    if (is_ours && system::LockedFile::has_writer(file)) folders.push_back(file.parent_path());
  }
  return folders;
}

std::optional<ProcessSight> MachineView::look_at(std::int64_t pid) const {
  const auto resident = sensors::read_resident_memory(root_ / "proc" / std::to_string(pid));
  if (!resident) return std::nullopt;
  const std::vector<std::int64_t> family = sensors::list_process_tree(root_ / "proc", pid);
  ProcessSight sight{user(pid, {}).name, script_of(pid), {}, pools_of(&family), {}};
  if (!resident->is_bare) sight.peak_resident = resident->highest;
  for (const std::int64_t member : family) {
    const std::vector<fs::path> folders =
        sight.recording ? std::vector<fs::path>{} : folders_written_by(member);
    // The oldest is the whole job's, and any other only a block's.
    if (!folders.empty()) sight.recording = std::ranges::min(folders, {}, formats::claim_time);
  }
  return sight;
}

std::vector<fs::path> MachineView::running_jobs() const {
  std::map<fs::path, fs::file_time_type> begun;
  for (const std::int64_t pid : sensors::list_processes(root_ / "proc")) {
    for (const fs::path& folder : folders_written_by(pid))
      begun[folder] = formats::claim_time(folder);
  }
  std::vector<fs::path> folders;
  folders.reserve(begun.size());
  for (const auto& [folder, time] : begun) folders.push_back(folder);
  std::ranges::sort(folders, std::greater{}, [&](const fs::path& each) { return begun.at(each); });
  return folders;
}

}  // namespace memgauge::supervisor
