#pragma once

#include <filesystem>

namespace memgauge::supervisor {

/// What falls to a supervisor whose command has ended, where several share a folder.
struct ReportingRole {
  /// True for one supervisor on each node: the first whose command failed, or else the last.
  bool tells_verdict = true;
  bool has_other_nodes = false;
  /// No other node's command is still going.
  bool is_last_node = true;
};

ReportingRole claim_reporting_role(const std::filesystem::path& folder, bool command_failed);

}  // namespace memgauge::supervisor
