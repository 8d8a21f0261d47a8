// libc's ways to look at a path.
#include <cstdlib>

#include "preload/file_guard/kernel.hpp"
#include "preload/file_guard/overlay.hpp"

namespace memgauge::file_guard {
namespace {

Target to_read(const char* path, bool follows = true) {
  return {AT_FDCWD, path, Target::Intent::read, follows};
}

Target to_read_at(int folder, const char* path, int flags) {
  return {folder, path, Target::Intent::read, (flags & AT_SYMLINK_NOFOLLOW) == 0};
}

/// Python lists a folder again, and so finds a new module, only if the folder's time has changed.
[[gnu::noinline]] void add_time_of_changes(int folder, const char* path, struct stat& status) {
  const Place place(folder, path, true);
  if (place.layer != Place::Layer::overlay) return;
  const struct stat changed = kernel::status_of(Path(overlay_folder(), place.name.view()).c_str());
  status.st_mtim = changed.st_mtim;
  status.st_ctim = changed.st_ctim;
}

int status_in_view(int folder, const char* path, void* buffer, int flags) {
  const int result = to_read_at(folder, path, flags).run([=](int at, const char* real) {
    return kernel::call(SYS_newfstatat, at, real, buffer, flags);
  });
  auto* const status = static_cast<struct stat*>(buffer);
  if (result == 0 && S_ISDIR(status->st_mode) && is_guarding() && path != nullptr) {
    add_time_of_changes(folder, path, *status);
  }
  return result;
}

/// As `getcwd` does, allocates if there is no buffer.
char* hand_over(const Path& path, char* buffer, std::size_t size) {
  const std::size_t needed = std::strlen(path.c_str()) + 1;
  if (size < needed && (buffer != nullptr || size != 0)) {
    errno = ERANGE;
    return nullptr;
  }
  if (buffer == nullptr) buffer = static_cast<char*>(std::malloc(std::max(size, needed)));
  return buffer == nullptr ? nullptr
                           : static_cast<char*>(std::memcpy(buffer, path.c_str(), needed));
}

}  // namespace

// Programs that were built before glibc 2.33 use the names with a version as first argument.
#define GIVES_STATUS(bits)                                                                      \
  REPLACES(int, stat##bits, const char* path, void* status) {                                   \
    return status_in_view(AT_FDCWD, path, status, 0);                                           \
  }                                                                                             \
  REPLACES(int, lstat##bits, const char* path, void* status) {                                  \
    return status_in_view(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                         \
  }                                                                                             \
  REPLACES(int, fstatat##bits, int folder, const char* path, void* status, int flags) {         \
    return status_in_view(folder, path, status, flags);                                         \
  }                                                                                             \
  REPLACES(int, __xstat##bits, int, const char* path, void* status) {                           \
    return guarded_stat(path, status);                                                          \
  }                                                                                             \
  REPLACES(int, __lxstat##bits, int, const char* path, void* status) {                          \
    return guarded_lstat(path, status);                                                         \
  }                                                                                             \
  REPLACES(int, __fxstatat##bits, int, int folder, const char* path, void* status, int flags) { \
    return status_in_view(folder, path, status, flags);                                         \
  }

/// A function of a path and up to three more words, which are passed on as they are.
#define READS(Result, name, follows)                                                 \
  REPLACES(Result, name, const char* path, void* first, void* second, void* third) { \
    return to_read(path, follows).run([=](int /*folder*/, const char* real) {        \
      return ORIGINAL(name)(real, first, second, third);                             \
    });                                                                              \
  }

// clang-format off
GIVES_STATUS() GIVES_STATUS(64)  // NOLINT(bugprone-reserved-identifier): libc's names.
READS(int, access, true) READS(int, eaccess, true) READS(int, euidaccess, true)
READS(int, statfs, true) READS(int, statfs64, true)
READS(int, statvfs, true) READS(int, statvfs64, true) READS(long, pathconf, true)
READS(ssize_t, getxattr, true) READS(ssize_t, lgetxattr, false)
READS(ssize_t, listxattr, true) READS(ssize_t, llistxattr, false)
    // clang-format on

    REPLACES(int, chdir, const char* path) {
  return to_read(path).run(
      [](int /*folder*/, const char* real) { return kernel::call(SYS_chdir, real); });
}

REPLACES(int, statx, int folder, const char* path, int flags, unsigned mask, void* status) {
  return to_read_at(folder, path, flags).run([=](int at, const char* real) {
    return kernel::call(SYS_statx, at, real, flags, mask, status);
  });
}

REPLACES(int, faccessat, int folder, const char* path, int mode, int flags) {
  return to_read_at(folder, path, flags).run([=](int at, const char* real) {
    return ORIGINAL(faccessat)(at, real, mode, flags);
  });
}

REPLACES(ssize_t, readlinkat, int folder, const char* path, char* target, std::size_t size) {
  return to_read_at(folder, path, AT_SYMLINK_NOFOLLOW).run([=](int at, const char* real) {
    return ssize_t{kernel::call(SYS_readlinkat, at, real, target, size)};
  });
}

REPLACES(ssize_t, readlink, const char* path, char* target, std::size_t size) {
  return guarded_readlinkat(AT_FDCWD, path, target, size);
}

REPLACES(char*, getcwd, char* buffer, std::size_t size) {
  Path name;
  if (guard_folder().empty() || !name_of_descriptor(AT_FDCWD, name))
    return ORIGINAL(getcwd)(buffer, size);
  return hand_over(name, buffer, size);
}

REPLACES(char*, realpath, const char* path, char* buffer) {
  const auto original = [=] {
    // `dlsym` may give the old version, which refuses a null buffer.
    Path resolved;
    if (ORIGINAL(realpath)(path, resolved.data()) == nullptr) return static_cast<char*>(nullptr);
    resolved.resize(std::strlen(resolved.data()));
    return hand_over(resolved, buffer, buffer == nullptr ? 0 : PATH_MAX);
  };
  if (!is_guarding() || path == nullptr) return original();
  const Place place(AT_FDCWD, path, true);
  if (place.layer == Place::Layer::exempt) return original();
  if (place.exists()) return hand_over(place.name, buffer, buffer == nullptr ? 0 : PATH_MAX);
  errno = place.error != 0 ? place.error : ENOENT;
  return nullptr;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): libc's name.
REPLACES(char*, __realpath_chk, const char* path, char* buffer, std::size_t /*size*/) {
  return guarded_realpath(path, buffer);
}

REPLACES(char*, canonicalize_file_name, const char* path) {
  return guarded_realpath(path, nullptr);
}

}  // namespace memgauge::file_guard
