#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "system/output_file.hpp"

namespace memgauge::formats {

/// Streams plain data as a Python pickle, in the opcodes that PyTorch's viewer also reads.
class PickleWriter {
 public:
  explicit PickleWriter(system::OutputFile& out);

  void number(std::uint64_t value);
  void boolean(bool value);
  /// Repeats are written as references, so this is for texts of which there are few.
  void text(std::string_view value);
  void pair(std::uint64_t first, std::uint64_t second);

  void field(std::string_view key, std::uint64_t value) {
    text(key);
    number(value);
  }
  void field(std::string_view key, std::string_view value) {
    text(key);
    text(value);
  }

  /// Keys and values follow in turn.
  void begin_dictionary();
  void end_dictionary();
  /// Each item that follows needs an `append`.
  void begin_list();
  void append();

  /// Names the value that was just completed, so that `repeat` can give it again.
  std::uint32_t remember();
  void repeat(std::uint32_t name);

  void finish();

 private:
  system::OutputFile* out_;
  std::uint32_t remembered_ = 0;
  std::map<std::string, std::uint32_t, std::less<>> texts_;
};

}  // namespace memgauge::formats
