#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace memgauge {

/// Whose code a file is.
enum class Author : std::uint8_t {
  python,
  torch,
  memgauge,
  /// Written by a library while the program ran.
  generated,
  /// `<string>`: the program of `python -c`, but also a dataclass's methods.
  unknown,
  package,
  user
};

struct SourceFile {
  Author author = Author::user;
  /// The path from the folder that it is imported from, "peft/tuners/lora.py", if that is known.
  std::string import_path{};
  /// Its author is `torch`, or in a snapshot, it seems to be in a checkout of PyTorch's source.
  bool is_torch = false;

  [[nodiscard]] bool is_users() const { return author == Author::user; }
  /// `path` is one such as "torch/serialization.py", or the start of one.
  [[nodiscard]] bool is_torchs(std::string_view path) const {
    return is_torch && import_path.starts_with(path);
  }
};

/// What a folder holds. The numbers are stored in recordings.
enum class FolderKind : std::uint8_t {
  /// Python's own library.
  python = 0,
  /// These three name one package's folder, or its only file.
  torch = 1,
  memgauge = 2,
  package = 3,
  /// Installed packages, as in `site-packages`.
  packages = 4,
  /// The user's modules.
  project = 5,
  temporary = 6,
  /// Where libraries keep what they write, at any depth.
  cache = 7
};

/// With forward slashes, and without `.`, `..` or a slash at the end. It reads no disk.
std::string tidy_path(std::string_view path);

/// Whether `path` is `folder` or lies in it. Both must be tidy.
bool is_within(std::string_view path, std::string_view folder);

/// The one definition of whose code a file is. It is a view of the two metadata values.
class CodeMap {
 public:
  /// A line of `metadata::code_folders`. `folder` must be tidy.
  static std::string line_for(FolderKind kind, std::string_view folder);

  /// Without `code_folders`, as for a snapshot, it goes by the usual names of folders.
  explicit CodeMap(std::string_view code_folders = {}, std::string_view library_folders = {})
      : code_folders_(code_folders), library_folders_(library_folders) {}

  /// Takes time by the number of folders.
  [[nodiscard]] SourceFile find(std::string_view file) const;

 private:
  [[nodiscard]] SourceFile find_by_folders(std::string_view file) const;
  [[nodiscard]] SourceFile guess_by_names(std::string_view file) const;

  std::string_view code_folders_;
  std::string_view library_folders_;
};

}  // namespace memgauge
