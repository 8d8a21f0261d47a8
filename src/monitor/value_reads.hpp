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
  loop,
  /// It is for the caller to say.
  returned
};

struct ValueRead {
  std::span<const std::string> operators;
  std::size_t bytes = 0;
  /// A file's text, and the line in it.
  std::string_view source;
  std::uint32_t line = 0;
  /// The line calls a function that returns the value.
  bool is_returned = false;
};

ValueUse judge_read(const ValueRead& read);

}  // namespace memgauge::monitor
