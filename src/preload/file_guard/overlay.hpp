#pragma once

#include <cerrno>
#include <cstdint>
#include <type_traits>

#include "preload/file_guard/view.hpp"

// Changes to the view. Each returns as the system call would.
namespace memgauge::file_guard {

/// The real path on which to make a call that was meant for a path in the view.
class Target {
 public:
  enum class Intent : std::uint8_t {
    read,
    /// Modes, owners and times. They are dropped for an original that is a folder or very large.
    change_attributes,
    change_content,
    /// It must not exist yet.
    create
  };

  Target(int folder, const char* path, Intent intent, bool follows = true);
  /// For `open`.
  Target(int folder, const char* path, int flags);

  /// Calls `work(folder, path)`, unless the call has already failed or is to be dropped.
  template <class Work>
  auto run(Work work) const -> decltype(work(0, "")) {
    using Result = decltype(work(0, ""));
    if (error_ == 0 && !is_dropped_) return work(folder_, path_);
    if (is_dropped_) return Result{};
    errno = error_;
    if constexpr (std::is_pointer_v<Result>) {
      return nullptr;
    } else {
      return -1;
    }
  }

 private:
  void aim(const Place& place, Intent intent, bool keeps_content);

  int folder_;
  const char* path_;
  Path real_;
  int error_ = 0;
  bool is_dropped_ = false;
};

int make_folder(int folder, const char* path, mode_t mode);
int remove_entry(int folder, const char* path, int flags);
int rename_entry(int from_folder, const char* from, int to_folder, const char* to, unsigned flags);
int link_entry(int from_folder, const char* from, int to_folder, const char* to, int flags);

}  // namespace memgauge::file_guard
