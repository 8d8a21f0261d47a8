#pragma once

namespace memgauge::cpython {

/// Brings `metadata::code_folders` up to date. It runs no Python code, and needs the GIL. Start-up
/// passes false, and leaves for later what only the disk can tell.
void note_code_folders(bool may_read_disk);

}  // namespace memgauge::cpython
