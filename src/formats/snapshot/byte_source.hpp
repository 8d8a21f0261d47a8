#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>

namespace memgauge::formats {

/// Fills a buffer as far as it can, and returns how far. Zero is the end. Throws Error, whose
/// message goes on from the file's name.
using ByteSource = std::function<std::size_t(char* buffer, std::size_t size)>;

/// The file's content, unpacked if it is gzipped. Throws Error.
ByteSource open_unpacked(const std::filesystem::path& file);

}  // namespace memgauge::formats
