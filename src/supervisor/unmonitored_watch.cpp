#include "supervisor/unmonitored_watch.hpp"

#include <algorithm>
#include <string>

#include "formats/recording/framing.hpp"
#include "formats/recording/run_folder.hpp"
#include "model/size.hpp"
#include "recorder/job.hpp"
#include "sensors/kernel_text.hpp"
#include "sensors/process_tree.hpp"

namespace memgauge::supervisor {

void UnmonitoredWatch::look() {
  const std::set<std::int64_t> earlier_suspects = std::exchange(suspects_, {});
  for (const std::int64_t pid : sensors::list_process_tree(proc_, top_)) {
    const std::string maps =
        sensors::read_text(proc_ / std::to_string(pid) / "maps", 64 * mib).value_or("");
    const auto has = [&maps](const char* name) { return maps.find(name) != std::string::npos; };
    // The list of a process that ends meanwhile breaks off before the stack.
    if (!has("/libc10.so") || !has("[stack]") || has("/torch_shm_manager")) continue;
    if (!has("/libmemgauge.so")) {
      // In a C++ program, the preloaded library loads the core only after PyTorch.
      if (!has("/libmemgauge_preload.so") || has("/libtorch_python.so")) note(pid);
    } else if (has_left_the_run(pid)) {
      suspects_.insert(pid);
      if (earlier_suspects.contains(pid)) note(pid);
    }
  }
}

/// A program that sets its title overwrites its first environment, so that alone proves nothing.
bool UnmonitoredWatch::has_left_the_run(std::int64_t pid) const {
  const std::string number = std::to_string(pid);
  const auto environment = sensors::read_text(proc_ / number / "environ");
  if (!environment || environment->find("MEMGAUGE_RUN=") != std::string::npos) return false;
  const std::string ending = "-" + number + std::string(formats::recording_extension);
  return std::ranges::none_of(sensors::list_folder(folder_), [&ending](const std::string& name) {
    return name.ends_with(ending);
  });
}

void UnmonitoredWatch::note(std::int64_t pid) const {
  std::error_code error;
  const std::filesystem::path program =
      std::filesystem::read_symlink(proc_ / std::to_string(pid) / "exe", error);
  if (error) return;
  const char* const advice =
      program.filename().string().starts_with("python")
          ? "keep MEMGAUGE_RUN and PYTHONPATH in its environment, and do not start it with -S"
          : "`memgauge run --libtorch` records C++ programs";
  formats::note_unmonitored(folder_, recorder::host_name(), pid,
                            program.string() + ": it uses PyTorch; " + advice);
}

}  // namespace memgauge::supervisor
