#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

namespace memgauge::system {

/// A file that appears whole or not at all: until `commit`, the bytes go to another beside it.
/// "-", a pipe or a device is written straight to. Everything throws Error.
class OutputFile {
 public:
  OutputFile(std::filesystem::path path, bool may_replace);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();

 private:
  bool close();
  [[noreturn]] void fail(int error) const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::FILE* stream_ = nullptr;
};

}  // namespace memgauge::system
