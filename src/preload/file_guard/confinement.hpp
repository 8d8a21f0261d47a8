#pragma once

// Programs that the guard cannot be loaded into, or that would not call it. They may only read.
namespace memgauge::file_guard {

/// Whether the real file at `program` is linked statically, written in Go, built for another libc
/// or privileged, or is a script for such an interpreter. False if it cannot be run at all.
bool bypasses_guard(const char* program);

/// From now on the kernel refuses this thread, and its children, every write and connection.
/// False if it cannot.
bool confine();

}  // namespace memgauge::file_guard
