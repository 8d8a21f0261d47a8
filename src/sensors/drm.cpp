#include "sensors/drm.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "model/size.hpp"
#include "model/text.hpp"
#include "sensors/kernel_text.hpp"
#include "sensors/process_tree.hpp"

namespace memgauge::sensors {
namespace {

namespace fs = std::filesystem;

std::optional<AmdCard> read_amd_card(const fs::path& device) {
  const auto total = read_amount(device / "mem_info_vram_total");
  const auto used = read_amount(device / "mem_info_vram_used");
  if (!total || !used) return std::nullopt;
  AmdCard card{"", *total, *used, read_amount(device / "mem_info_gtt_total").value_or(0),
               read_amount(device / "mem_info_gtt_used").value_or(0)};
  const std::string uevent = read_text(device / "uevent").value_or("");
  constexpr std::string_view key = "PCI_SLOT_NAME=";
  for (const std::string_view line : split(uevent, '\n')) {
    if (line.starts_with(key)) card.pci_address = trimmed(line.substr(key.size()));
  }
  return card;
}

/// A region has up to three keys for nearly the same figure, which must not be added.
std::uint64_t device_bytes(std::string_view fdinfo) {
  std::uint64_t bytes = 0;
  for (const std::string region : {"vram", "vram0", "vram1", "local0", "local1"}) {
    for (const char* prefix : {"drm-resident-", "drm-memory-", "drm-total-"}) {
      if (const auto amount = find_amount(fdinfo, prefix + region)) {
        bytes += *amount;
        break;
      }
    }
  }
  return bytes > 0 ? bytes : find_amount(fdinfo, "vram mem").value_or(0);
}

}  // namespace

std::vector<AmdCard> list_amd_cards(const fs::path& drm_folder) {
  std::vector<AmdCard> cards;
  for (const std::string& name : list_folder(drm_folder)) {
    if (!name.starts_with("card") || !parse_number<int>(name.substr(4))) continue;
    if (auto card = read_amd_card(drm_folder / name / "device")) cards.push_back(std::move(*card));
  }
  std::ranges::sort(cards, {}, &AmdCard::pci_address);
  return cards;
}

std::map<std::string, std::uint64_t> read_drm_usage(const fs::path& proc,
                                                    std::span<const std::int64_t> pids) {
  std::map<std::string, std::uint64_t> usage;
  std::set<std::pair<std::string, std::string>> clients;
  for (const std::int64_t pid : pids) {
    const fs::path process = proc / std::to_string(pid);
    for (const std::string& descriptor : list_folder(process / "fd")) {
      std::error_code vanished;
      if (fs::read_symlink(process / "fd" / descriptor, vanished).parent_path() != "/dev/dri") {
        continue;
      }
      const std::string fdinfo = read_text(process / "fdinfo" / descriptor).value_or("");
      const auto address = find_field(fdinfo, "drm-pdev");
      const auto client = find_field(fdinfo, "drm-client-id");
      if (!address || (client && !clients.emplace(*address, *client).second)) continue;
      if (const std::uint64_t bytes = device_bytes(fdinfo)) usage[std::string(*address)] += bytes;
    }
  }
  return usage;
}

Sensed<GpuMemory> read_drm_memory(const fs::path& root, std::int64_t pid,
                                  std::optional<std::string> pci_address,
                                  std::optional<std::uint64_t> capacity) {
  const auto own = read_drm_usage(root / "proc", std::array{pid});
  if (!pci_address && own.size() == 1) pci_address = own.begin()->first;
  if (!pci_address) return Unknown{"the device cannot be matched to a PCI address"};

  GpuMemory memory;
  memory.own = Unknown{"the kernel's DRM statistics do not list this process's memory"};
  if (const auto held = own.find(*pci_address); held != own.end()) memory.own = held->second;

  const auto cards = list_amd_cards(root / "sys/class/drm");
  if (const auto card = std::ranges::find(cards, *pci_address, &AmdCard::pci_address);
      card != cards.end()) {
    // When the framework offers more than the VRAM, it is using an APU's mapped host memory.
    memory.unified = capacity > card->vram_total;
    memory.total = card->vram_total + (memory.unified ? card->gtt_total : 0);
    memory.free =
        saturating_sub(memory.total, card->vram_used + (memory.unified ? card->gtt_used : 0));
    return memory;
  }
  if (!capacity || !memory.own.value) return Unknown{"the kernel has no figures for this device"};
  memory.total = *capacity;
  auto everybody = read_drm_usage(root / "proc", list_processes(root / "proc"));
  memory.free = saturating_sub(*capacity, everybody[*pci_address]);
  return memory;
}

}  // namespace memgauge::sensors
