// libc's ways to make, move and remove a name, and to change a file's attributes.
#include "preload/file_guard/kernel.hpp"
#include "preload/file_guard/overlay.hpp"

namespace memgauge::file_guard {
namespace {

using Intent = Target::Intent;

Target to_change(int folder, const char* path, int flags) {
  return {folder, path, Intent::change_attributes, (flags & AT_SYMLINK_NOFOLLOW) == 0};
}

/// A descriptor that was opened only to read is enough to change an original's attributes.
bool is_original(int descriptor) {
  Path name;
  bool in_overlay = false;
  return is_guarding() && name_of_descriptor(descriptor, name, &in_overlay) && !in_overlay &&
         Place(AT_FDCWD, name.c_str(), false).layer != Place::Layer::exempt;
}

bool names_original_descriptor(int folder, const char* path) {
  return (path == nullptr || *path == '\0') && is_original(folder);
}

}  // namespace

REPLACES(int, mkdirat, int folder, const char* path, mode_t mode) {
  return make_folder(folder, path, mode);
}
REPLACES(int, mkdir, const char* path, mode_t mode) { return make_folder(AT_FDCWD, path, mode); }
REPLACES(int, unlinkat, int folder, const char* path, int flags) {
  return remove_entry(folder, path, flags);
}
REPLACES(int, unlink, const char* path) { return remove_entry(AT_FDCWD, path, 0); }
REPLACES(int, rmdir, const char* path) { return remove_entry(AT_FDCWD, path, AT_REMOVEDIR); }

REPLACES(int, remove, const char* path) {
  const int result = guarded_unlink(path);
  return result != 0 && errno == EISDIR ? guarded_rmdir(path) : result;
}

REPLACES(int, renameat2, int from_folder, const char* from, int to_folder, const char* to,
         unsigned flags) {
  return rename_entry(from_folder, from, to_folder, to, flags);
}

REPLACES(int, renameat, int from_folder, const char* from, int to_folder, const char* to) {
  return rename_entry(from_folder, from, to_folder, to, 0);
}

REPLACES(int, rename, const char* from, const char* to) {
  return rename_entry(AT_FDCWD, from, AT_FDCWD, to, 0);
}

REPLACES(int, linkat, int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return link_entry(from_folder, from, to_folder, to, flags);
}

REPLACES(int, link, const char* from, const char* to) {
  return link_entry(AT_FDCWD, from, AT_FDCWD, to, 0);
}

REPLACES(int, symlinkat, const char* target, int folder, const char* path) {
  return Target(folder, path, Intent::create).run([=](int at, const char* real) {
    return kernel::call(SYS_symlinkat, target, at, real);
  });
}

REPLACES(int, symlink, const char* target, const char* path) {
  return guarded_symlinkat(target, AT_FDCWD, path);
}

REPLACES(int, mknodat, int folder, const char* path, mode_t mode, dev_t device) {
  return Target(folder, path, Intent::create).run([=](int at, const char* real) {
    return kernel::call(SYS_mknodat, at, real, mode, device);
  });
}

REPLACES(int, mknod, const char* path, mode_t mode, dev_t device) {
  return guarded_mknodat(AT_FDCWD, path, mode, device);
}
// What programs built against glibc 2.32 or older call, conda's among them.
REPLACES(int, __xmknodat, int, int folder, const char* path, mode_t mode, const dev_t* device) {
  return guarded_mknodat(folder, path, mode, *device);
}
REPLACES(int, __xmknod, int, const char* path, mode_t mode, const dev_t* device) {
  return guarded_mknodat(AT_FDCWD, path, mode, *device);
}

REPLACES(int, mkfifoat, int folder, const char* path, mode_t mode) {
  return guarded_mknodat(folder, path, mode | S_IFIFO, 0);
}
REPLACES(int, mkfifo, const char* path, mode_t mode) {
  return guarded_mkfifoat(AT_FDCWD, path, mode);
}

REPLACES(int, truncate, const char* path, off_t size) {
  return Target(AT_FDCWD, path, Intent::change_content).run([=](int /*folder*/, const char* real) {
    return kernel::call(SYS_truncate, real, size);
  });
}

REPLACES(int, truncate64, const char* path, off_t size) { return guarded_truncate(path, size); }

REPLACES(int, fchmodat, int folder, const char* path, mode_t mode, int flags) {
  return to_change(folder, path, flags).run([=](int at, const char* real) {
    return ORIGINAL(fchmodat)(at, real, mode, flags);
  });
}

REPLACES(int, fchownat, int folder, const char* path, uid_t user, gid_t group, int flags) {
  if (names_original_descriptor(folder, path)) return 0;
  return to_change(folder, path, flags).run([=](int at, const char* real) {
    return kernel::call(SYS_fchownat, at, real, user, group, flags);
  });
}

REPLACES(int, utimensat, int folder, const char* path, const void* times, int flags) {
  if (names_original_descriptor(folder, path)) return 0;
  return to_change(folder, path, flags).run([=](int at, const char* real) {
    return kernel::call(SYS_utimensat, at, real, times, flags);
  });
}

REPLACES(int, futimesat, int folder, const char* path, const void* times) {
  if (names_original_descriptor(folder, path)) return 0;
  return to_change(folder, path, 0).run([=](int at, const char* real) {
    return ORIGINAL(futimesat)(at, real, times);
  });
}

// These take up to four more words, which are passed on as they are.
#define CHANGES(name, flags)                                                            \
  REPLACES(int, name, const char* path, void* a, void* b, void* c, void* d) {           \
    return to_change(AT_FDCWD, path, flags).run([=](int /*folder*/, const char* real) { \
      return ORIGINAL(name)(real, a, b, c, d);                                          \
    });                                                                                 \
  }
#define CHANGES_OPEN(name)                                                       \
  REPLACES(int, name, int descriptor, void* a, void* b, void* c, void* d) {      \
    return is_original(descriptor) ? 0 : ORIGINAL(name)(descriptor, a, b, c, d); \
  }
#define CHANGES_EVERY_WAY(name) \
  CHANGES(name, 0) CHANGES(l##name, AT_SYMLINK_NOFOLLOW) CHANGES_OPEN(f##name)

// clang-format off
CHANGES_EVERY_WAY(chmod) CHANGES_EVERY_WAY(chown) CHANGES_EVERY_WAY(utimes)
CHANGES_EVERY_WAY(setxattr) CHANGES_EVERY_WAY(removexattr)
CHANGES(utime, 0) CHANGES_OPEN(futimens)
// clang-format on

}  // namespace memgauge::file_guard
