#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What an exception says about memory. A library's own failed request leaves no other trace.
namespace memgauge {

/// Which memory ran out. Of a chain of exceptions, the one that comes last here counts.
enum class Shortage : std::uint8_t {
  none,
  /// A vague error, which a CUDA library also gives when it finds the GPU full.
  perhaps_gpu,
  host,
  shared_memory,
  gpu_for_library,
  gpu_for_torch
};

struct ErrorText {
  /// The exception's class and its bases, with their modules or namespaces.
  std::vector<std::string> types;
  std::string message;
};

Shortage shortage_in(const ErrorText& error);

/// For an exception and its causes. The metadata holds none of the text, which may have secrets.
std::vector<std::pair<std::string, std::string>> metadata_of_error(
    std::span<const ErrorText> chain);

}  // namespace memgauge
