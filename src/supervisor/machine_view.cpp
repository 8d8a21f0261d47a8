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

void keep_largest(std::vector<MemoryUser>& users) {
  std::ranges::sort(users, std::greater{}, &MemoryUser::bytes);
  users.resize(std::min(users.size(), most_users));
}

}  // namespace

MachineView::MachineView()
    : root_(system::environment_value("MEMGAUGE_LIMITS_ROOT").value_or("/")) {}

MemoryUser MachineView::user(std::int64_t pid, std::optional<std::uint64_t> bytes) const {
  const auto name = sensors::read_text(root_ / "proc" / std::to_string(pid) / "comm");
  return {pid, printable(trimmed(name.value_or(""))), bytes};
}

void MachineView::add_gpus(std::vector<MemoryPool>& pools) const {
  const auto label = [&pools] { return "GPU " + std::to_string(pools.size()); };
  for (const std::string& uuid : nvml_.list().value.value_or(std::vector<std::string>{})) {
    const auto [memory, reason] = nvml_.read(uuid, std::nullopt);
    const sensors::GpuProcesses listing = nvml_.list_processes(uuid);
    MemoryPool pool{label(), memory ? printable(listing.name) : reason, 0, 0, {}};
    if (memory) {
      pool.used = saturating_sub(memory->total, memory->free);
      pool.total = memory->total;
    }
    for (const auto& [pid, bytes] : listing.processes) pool.users.push_back(user(pid, bytes));
    keep_largest(pool.users);
    pools.push_back(std::move(pool));
  }
  for (const sensors::AmdCard& card : sensors::list_amd_cards(root_ / "sys/class/drm")) {
    pools.push_back({label(), "AMD " + card.pci_address, card.vram_used, card.vram_total, {}});
  }
}

std::vector<MemoryPool> MachineView::pools() const {
  std::vector<MemoryPool> pools;
  add_gpus(pools);
  const fs::path proc = root_ / "proc";
  if (const auto memory = sensors::read_machine_memory(proc)) {
    MemoryPool pool{
        "Host", "", saturating_sub(memory->total, memory->available), memory->total, {}};
    for (const std::int64_t pid : sensors::list_processes(proc)) {
      const auto resident = sensors::read_resident_memory(proc / std::to_string(pid));
      if (resident) pool.users.push_back({pid, "", resident->now});
    }
    keep_largest(pool.users);
    for (MemoryUser& each : pool.users) each = user(each.pid, each.bytes);
    pools.push_back(std::move(pool));
  }
  if (const auto group = sensors::read_cgroup_memory(root_).value; group && group->limit) {
    pools.push_back({"cgroup", "", group->working_set, *group->limit, {}});
  }
  if (const auto shm = sensors::read_shared_memory(root_ / "dev/shm")) {
    pools.push_back({"/dev/shm", "", saturating_sub(shm->total, shm->available), shm->total, {}});
  }
  return pools;
}

std::vector<fs::path> MachineView::running_jobs() const {
  std::map<fs::path, fs::file_time_type> begun;
  for (const std::int64_t pid : sensors::list_processes(root_ / "proc")) {
    const fs::path descriptors = root_ / "proc" / std::to_string(pid) / "fd";
    for (const std::string& number : sensors::list_folder(descriptors)) {
      std::error_code ignored;
      const fs::path file = fs::read_symlink(descriptors / number, ignored);
      const bool is_ours = file.extension() == formats::recording_extension ||
                           file.extension() == formats::exit_extension;
      if (!is_ours || begun.contains(file.parent_path())) continue;
      if (system::LockedFile::has_writer(file)) {
        begun[file.parent_path()] = formats::claim_time(file.parent_path());
      }
    }
  }
  std::vector<fs::path> folders;
  folders.reserve(begun.size());
  for (const auto& [folder, time] : begun) folders.push_back(folder);
  std::ranges::sort(folders, std::greater{}, [&](const fs::path& each) { return begun.at(each); });
  return folders;
}

}  // namespace memgauge::supervisor
