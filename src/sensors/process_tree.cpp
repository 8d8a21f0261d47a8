#include "sensors/process_tree.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "model/text.hpp"
#include "sensors/kernel_text.hpp"

namespace memgauge::sensors {
namespace {

namespace fs = std::filesystem;

/// The line is "pid (name) state parent ...", and the name may hold anything.
std::optional<std::int64_t> parent_of(const fs::path& proc, std::int64_t pid) {
  const std::string stat = read_text(proc / std::to_string(pid) / "stat").value_or("");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  return fields.size() > 1 ? parse_number<std::int64_t>(fields[1]) : std::nullopt;
}

}  // namespace

std::vector<std::int64_t> list_processes(const fs::path& proc) {
  std::vector<std::int64_t> pids;
  for (const std::string& name : list_folder(proc)) {
    if (const auto pid = parse_number<std::int64_t>(name)) pids.push_back(*pid);
  }
  return pids;
}

std::vector<std::int64_t> list_process_tree(const fs::path& proc, std::int64_t root) {
  if (!parent_of(proc, root)) return {};
  std::map<std::int64_t, std::vector<std::int64_t>> children;
  for (const std::int64_t pid : list_processes(proc)) {
    const auto parent = parent_of(proc, pid);
    if (parent && pid != root) children[*parent].push_back(pid);
  }
  std::vector tree{root};
  for (std::size_t i = 0; i < tree.size(); ++i) {
    const std::vector<std::int64_t>& next = children[tree[i]];
    tree.insert(tree.end(), next.begin(), next.end());
  }
  return tree;
}

bool command_has(const fs::path& proc, std::int64_t pid,
                 std::initializer_list<std::string_view> words) {
  const std::string command = read_text(proc / std::to_string(pid) / "cmdline").value_or("");
  return std::ranges::any_of(
      words, [&](std::string_view word) { return command.find(word) != std::string::npos; });
}

Sensed<std::uint64_t> read_pss(const fs::path& proc, std::int64_t pid) {
  const fs::path process = proc / std::to_string(pid);
  if (const auto pss = find_amount(read_text(process / "smaps_rollup").value_or(""), "Pss")) {
    return *pss;
  }
  std::error_code ignored;
  return Unknown{fs::exists(process, ignored) ? "the process's smaps_rollup cannot be read"
                                              : "the process has ended"};
}

Sensed<std::uint64_t> read_tree_pss(const fs::path& proc, std::int64_t root) {
  Sensed<std::uint64_t> sum = read_pss(proc, root);
  if (!sum.value) return sum;
  for (const std::int64_t pid : list_process_tree(proc, root)) {
    if (pid != root) *sum.value += read_pss(proc, pid).value.value_or(0);
  }
  return sum;
}

}  // namespace memgauge::sensors
