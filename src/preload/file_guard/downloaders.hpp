#pragma once

namespace memgauge::file_guard {

/// Whether this process is curl, wget, git or uv, and its arguments ask only for a download.
bool only_downloads();

}  // namespace memgauge::file_guard
