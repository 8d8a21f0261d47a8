#pragma once

#include <dirent.h>

#include "preload/file_guard/kernel.hpp"
#include "preload/file_guard/view.hpp"

namespace memgauge::file_guard {

/// Of a real folder, without "." and "..".
template <class Visit>
void for_each_real_name(const char* folder, Visit visit) {
  const int descriptor = kernel::open(folder, O_RDONLY | O_DIRECTORY);
  if (descriptor < 0) return;
  alignas(dirent64) std::array<char, 4096> buffer{};
  for (int size = 0;
       (size = kernel::call(SYS_getdents64, descriptor, buffer.data(), buffer.size())) > 0;) {
    for (const char* at = buffer.data(); at < buffer.data() + size;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(at);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") visit(*entry);
      at += entry->d_reclen;
    }
  }
  ::close(descriptor);
}

/// Of a folder in the view. An entry is only as long as its name.
template <class Visit>
void for_each_name(const Place& folder, Visit visit) {
  const Path overlay(overlay_folder(), folder.name.view(), "/");
  for_each_real_name(overlay.c_str(), [&](const dirent64& entry) {
    Path target;
    kernel::read_link(Path(overlay.view(), entry.d_name).c_str(), target);
    if (entry.d_name != after(source_name, 1) && target.view() != gone_mark) visit(entry);
  });
  if (!folder.has_source) return;
  for_each_real_name(folder.source.c_str(), [&](const dirent64& entry) {
    if (kernel::status_of(Path(overlay.view(), entry.d_name).c_str()).st_mode == 0) visit(entry);
  });
}

}  // namespace memgauge::file_guard
