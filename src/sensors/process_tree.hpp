#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "sensors/sensed.hpp"

namespace memgauge::sensors {

std::vector<std::int64_t> list_processes(const std::filesystem::path& proc);

/// `root` and its descendants, parents first. Empty if `root` has gone.
std::vector<std::int64_t> list_process_tree(const std::filesystem::path& proc, std::int64_t root);

/// Whether a process's command line has one of `words` in it.
bool command_has(const std::filesystem::path& proc, std::int64_t pid,
                 std::initializer_list<std::string_view> words);

/// Resident memory with each shared page divided among its users, so that it can be summed over
/// forked workers. The kernel walks every page for it: about 13 ms for each GiB.
Sensed<std::uint64_t> read_pss(const std::filesystem::path& proc, std::int64_t pid);

/// Over the processes of the tree that can still be read.
Sensed<std::uint64_t> read_tree_pss(const std::filesystem::path& proc, std::int64_t root);

}  // namespace memgauge::sensors
