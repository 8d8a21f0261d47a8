#include "preload/file_guard/overlay.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "preload/file_guard/kernel.hpp"
#include "preload/file_guard/listing.hpp"
#include "preload/file_guard/readers.hpp"

namespace memgauge::file_guard {
namespace {

using Layer = Place::Layer;

constexpr off_t largest_copy_for_attributes = off_t{64} << 20U;

/// Makes the folders above a path in the overlay.
void make_parents(std::string_view path) {
  for (std::size_t slash = path.find('/', overlay_folder().size() + 1);
       slash != std::string_view::npos; slash = path.find('/', slash + 1)) {
    kernel::make_folder(Path(before(path, slash)).c_str());
  }
}

/// A place's path in the overlay, whose parent then exists.
struct Entry : Path {
  explicit Entry(const Place& place) : Path(overlay_folder(), place.name.view()) {
    if (!place.has_entry) make_parents(view());
  }
};

int copy_content(int from, int to) {
  if (::ioctl(to, FICLONE, from) == 0) return 0;
  ssize_t count = 0;
  while ((count = ::sendfile(to, from, nullptr, 1U << 30U)) > 0) {
  }
  return static_cast<int>(count);
}

/// Whole or not at all, because another process may be looking.
int copy_up(const Place& place, const Path& entry, bool keeps_content) {
  const Path draft(state_folder(), "/draft",
                   Digits(static_cast<unsigned>(kernel::call(SYS_gettid))).view());
  const int to = kernel::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC, place.mode & 0777U);
  if (to < 0) return -1;
  int result = 0;
  if (keeps_content) {
    const int from = kernel::open(place.source.c_str(), O_RDONLY);
    result = from < 0 ? -1 : copy_content(from, to);
    ::close(from);
  }
  ::close(to);
  if (result != 0) return result;
  if (!place.has_entry && kernel::status_of(entry.c_str()).st_mode != 0) {
    return kernel::unlink(draft.c_str());  // Another process was first.
  }
  if (kernel::rename(draft.c_str(), entry.c_str()) != 0) return -1;
  announce_copy(place.source.c_str(), entry.c_str());
  return 0;
}

bool is_empty(const Place& folder) {
  bool empty = true;
  for_each_name(folder, [&empty](const dirent64& /*entry*/) { empty = false; });
  return empty;
}

/// Takes away what the overlay has for a file, a mark, or a folder that is empty in the view.
void clear(const Place& place, const Path& entry) {
  if (!place.has_entry) return;
  if (!place.is_folder()) {
    kernel::unlink(entry.c_str());
    return;
  }
  for_each_real_name(entry.c_str(), [&entry](const dirent64& mark) {
    kernel::unlink(Path(entry.view(), "/", mark.d_name).c_str());
  });
  kernel::unlink(entry.c_str(), AT_REMOVEDIR);
}

/// Why `from` cannot take the place of `to`, or zero.
int obstacle_to_rename(const Place& from, const Place& to, unsigned flags) {
  if (from.error != 0 || to.error != 0) return from.error != 0 ? from.error : to.error;
  if (!from.exists()) return ENOENT;
  if (from.layer == Layer::exempt || to.layer == Layer::exempt) return EXDEV;
  if ((flags & ~static_cast<unsigned>(RENAME_NOREPLACE)) != 0) return EINVAL;
  if (to.exists() && flags != 0) return EEXIST;
  if (from.name.view() == to.name.view()) return 0;
  if (is_within(to.name.view(), from.name.view())) return EINVAL;
  if (!to.exists()) return 0;
  if (from.is_folder() != to.is_folder()) return to.is_folder() ? EISDIR : ENOTDIR;
  return to.is_folder() && !is_empty(to) ? ENOTEMPTY : 0;
}

}  // namespace

Target::Target(int folder, const char* path, Intent intent, bool follows)
    : folder_(folder), path_(path) {
  // An empty path means the descriptor itself.
  if (!is_guarding() || path == nullptr || *path == '\0') return;
  aim(Place(folder, path, follows && intent != Intent::create), intent, /*keeps_content=*/true);
}

Target::Target(int folder, const char* path, int flags) : folder_(folder), path_(path) {
  if (!is_guarding() || path == nullptr) return;
  const auto has = [flags](int wanted) { return (flags & wanted) == wanted; };
  const Place place(folder, path, !has(O_NOFOLLOW) && !has(O_CREAT | O_EXCL));
  Intent intent = Intent::read;
  if (!has(O_PATH) && ((flags & O_ACCMODE) != O_RDONLY || has(O_TRUNC)))
    intent = Intent::change_content;
  if (has(O_CREAT) && (has(O_EXCL) || !place.exists())) intent = Intent::create;
  aim(place, intent, !has(O_TRUNC));
}

void Target::aim(const Place& place, Intent intent, bool keeps_content) {
  const int error_before = errno;
  const auto go_to = [this, error_before](const Path& real) {
    real_.assign(real.view());
    path_ = real_.c_str();
    folder_ = AT_FDCWD;
    errno = error_before;
  };
  error_ = place.error;
  if (error_ != 0) return;
  if (place.layer == Layer::exempt) {
    // A real driver that the program finds by its full path must not reach a real GPU.
    if (place.name.view().starts_with("/dev/nvidia") && intent != Intent::read) error_ = EACCES;
    go_to(place.name);
    return;
  }
  if (place.exists() == (intent == Intent::create)) {
    error_ = place.exists() ? EEXIST : ENOENT;
    return;
  }
  const bool is_original =
      place.is_folder() ? place.is_original_folder() : place.layer == Layer::original;
  if (is_original && intent == Intent::change_attributes &&
      (!S_ISREG(place.mode) ||
       kernel::status_of(place.source.c_str()).st_size > largest_copy_for_attributes)) {
    is_dropped_ = true;
    return;
  }
  // Pipes and devices have no content to protect.
  if (is_original && (intent == Intent::read || (!S_ISREG(place.mode) && !place.is_folder()))) {
    go_to(place.source);
    return;
  }
  const Entry entry(place);
  if (intent == Intent::create) {
    clear(place, entry);
  } else if (place.is_folder()) {
    kernel::make_folder(entry.c_str());
  } else if (is_original && copy_up(place, entry, keeps_content) != 0) {
    error_ = errno;
  }
  go_to(entry);
}

int make_folder(int folder, const char* path, mode_t mode) {
  const bool hides_original = is_guarding() && Place(folder, path, false).has_entry;
  return Target(folder, path, Target::Intent::create).run([=](int at, const char* real) {
    const int result = kernel::call(SYS_mkdirat, at, real, mode);
    if (result == 0 && hides_original && is_within(real, overlay_folder())) {
      kernel::make_link(Path(gone_mark).c_str(), Path(real, source_name).c_str());
    }
    return result;
  });
}

int remove_entry(int folder, const char* path, int flags) {
  if (!is_guarding()) return kernel::call(SYS_unlinkat, folder, path, flags);
  const Place place(folder, path, false);
  if (place.layer == Layer::exempt) return kernel::unlink(place.name.c_str(), flags);
  if (!place.exists()) return kernel::fail(place.error != 0 ? place.error : ENOENT);
  if (place.is_folder() != ((flags & AT_REMOVEDIR) != 0)) {
    return kernel::fail(place.is_folder() ? EISDIR : ENOTDIR);
  }
  if (place.is_folder() && !is_empty(place)) return kernel::fail(ENOTEMPTY);
  const Entry entry(place);
  clear(place, entry);
  return kernel::make_link(Path(gone_mark).c_str(), entry.c_str());
}

int rename_entry(int from_folder, const char* from_path, int to_folder, const char* to_path,
                 unsigned flags) {
  if (!is_guarding()) {
    return kernel::call(SYS_renameat2, from_folder, from_path, to_folder, to_path, flags);
  }
  const Place from(from_folder, from_path, false);
  const Place to(to_folder, to_path, false);
  if (from.layer == Layer::exempt && to.layer == Layer::exempt) {
    return kernel::rename(from.name.c_str(), to.name.c_str(), flags);
  }
  if (const int obstacle = obstacle_to_rename(from, to, flags)) return kernel::fail(obstacle);
  if (from.name.view() == to.name.view()) return 0;

  // An original is never copied for this: a mark says where it still lies.
  const Entry old_entry(from);
  const Path mark(from.has_source ? moved_mark : gone_mark,
                  from.has_source ? from.source.view() : "");
  if (from.is_folder()) {
    kernel::make_folder(old_entry.c_str());
    kernel::make_link(mark.c_str(), Path(old_entry.view(), source_name).c_str());
  } else if (!from.has_entry) {
    kernel::make_link(mark.c_str(), old_entry.c_str());
  }
  const Entry new_entry(to);
  if (from.is_folder()) clear(to, new_entry);
  if (kernel::rename(old_entry.c_str(), new_entry.c_str()) != 0) return -1;
  kernel::make_link(Path(gone_mark).c_str(), old_entry.c_str());
  return 0;
}

int link_entry(int from_folder, const char* from_path, int to_folder, const char* to_path,
               int flags) {
  return Target(to_folder, to_path, Target::Intent::create).run([=](int at, const char* real) {
    if (!is_guarding() || *from_path == '\0') {
      return kernel::call(SYS_linkat, from_folder, from_path, at, real, flags);
    }
    const Place from(from_folder, from_path, (flags & AT_SYMLINK_FOLLOW) != 0);
    if (!from.exists()) return kernel::fail(from.error != 0 ? from.error : ENOENT);
    if (from.is_folder()) return kernel::fail(EPERM);
    // A real link would be a way to write to the original.
    if (from.layer == Layer::original) {
      return is_within(real, overlay_folder())
                 ? kernel::make_link(Path(moved_mark, from.source.view()).c_str(), real)
                 : kernel::fail(EXDEV);
    }
    const Path source(from.layer == Layer::overlay ? overlay_folder() : "", from.name.view());
    return kernel::call(SYS_linkat, AT_FDCWD, source.c_str(), at, real, flags);
  });
}

}  // namespace memgauge::file_guard
