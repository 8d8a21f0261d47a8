#pragma once

#include <filesystem>
#include <string_view>

namespace memgauge::system {

/// A new file that is locked for as long as its writer lives, which is how readers tell a running
/// job from a dead one.
class LockedFile {
 public:
  /// Creates `folder/stem` + `extension`, or `stem_2` and so on if that exists. Throws Error.
  LockedFile(const std::filesystem::path& folder, const std::string& stem,
             std::string_view extension);
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile() { close(); }

  /// Appends all of `bytes` or none. Returns an errno value, or 0.
  int append(std::string_view bytes);

  /// Sets room aside, where the file system can, for bytes that must fit on a full disk.
  void reserve(std::uint64_t bytes) const;

  /// Throws Error.
  [[nodiscard]] std::string read(std::uint64_t offset, std::uint64_t count);
  /// Takes the other's name in one step, so that readers always find a whole file. Throws Error.
  void take_place_of(LockedFile& other);
  void remove();
  /// Safe in a forked child, where it leaves the parent's lock alone.
  void close();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(size_); }
  [[nodiscard]] bool is_deleted() const;

  static bool has_writer(const std::filesystem::path& path);

 private:
  static std::string name_for(const std::string& stem, int attempt, std::string_view extension) {
    // With a dash, process 2's second file on host "gpu" would be named like one of host "gpu-2".
    return stem + (attempt == 1 ? "" : "_" + std::to_string(attempt)) + std::string(extension);
  }
  [[nodiscard]] bool owns_descriptor() const;
  void adopt(int descriptor);
  /// Returns an errno value, or 0.
  int regain_descriptor();

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::uint64_t device_ = 0;
  std::uint64_t inode_ = 0;
  std::int64_t size_ = 0;
};

}  // namespace memgauge::system
