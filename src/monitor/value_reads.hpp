#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// What a program does with a value that it reads from the GPU, judged by the operators that are
// running and by the Python around the read.
namespace memgauge::monitor {

enum class ValueUse : std::uint8_t {
  /// Logging, saving or checking it changes no allocation.
  harmless,
  shape,
  branch,
  /// The condition of a loop that has no other end.
  loop
};

struct ValueRead {
  std::span<const std::string> operators;
  std::size_t bytes = 0;
  /// A file's text, and the line in it.
  std::string_view source;
  std::uint32_t line = 0;
};

ValueUse judge_read(const ValueRead& read);

}  // namespace memgauge::monitor
