#include "preload/virtual_gpu/device_list.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "preload/virtual_gpu/machine.hpp"

namespace memgauge::virtual_gpu {

std::string own_uuid(std::size_t index) {
  return std::string("GPU-6d656d67-6175-6765-0000-00000000000") + "0123456789abcdef"[index % 16];
}

DeviceList::DeviceList() {
  while (uuids.size() < most_devices) uuids.push_back(own_uuid(uuids.size()));
  int count = settings().count;
  const int most = std::getenv("MEMGAUGE_FIT") == nullptr ? count : most_devices;
  const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    visible.resize(static_cast<std::size_t>(count));
    std::iota(visible.begin(), visible.end(), 0);
  }
  // As in CUDA, the list ends at an entry that names no device, and a repeated one empties it.
  for (std::string_view rest = list == nullptr ? "" : list; !rest.empty();) {
    const std::string entry(rest.substr(0, rest.find(',')));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    char* end = nullptr;
    auto index = static_cast<int>(std::strtol(entry.c_str(), &end, 10));
    if (entry.starts_with("GPU-") || entry.starts_with("MIG-")) {
      const auto is_named = [&entry](const std::string& uuid) { return uuid.starts_with(entry); };
      index = static_cast<int>(std::ranges::find_if(uuids, is_named) - uuids.begin());
      if (index == most_devices && visible.size() < uuids.size()) {
        for (index = 0; std::ranges::count(visible, index) > 0;) ++index;
        uuids[static_cast<std::size_t>(index)] = entry;
      }
    } else if (end == entry.c_str()) {
      break;
    }
    if (index < 0 || index >= most) break;
    if (std::ranges::count(visible, index) > 0) {
      visible.clear();
      break;
    }
    visible.push_back(index);
    count = std::max(count, index + 1);
  }
  uuids.resize(static_cast<std::size_t>(count));
}

}  // namespace memgauge::virtual_gpu
