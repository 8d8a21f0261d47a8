#include "preload/file_guard/view.hpp"

#include "preload/file_guard/kernel.hpp"

namespace memgauge::file_guard {
namespace {

constexpr int most_links = 40;

bool is_exempt(std::string_view name) {
  return name == "/dev" || name == "/proc" || name == guard_folder();
}

/// Looks a path up one name at a time, as the kernel would.
class Walk {
 public:
  Walk(Place& place, bool follows) : place_(&place), follows_(follows) {}

  void run(int folder, std::string_view path) {
    if (path.empty() || (!path.starts_with('/') && !name_of_descriptor(folder, todo_))) {
      place_->error = ENOENT;
      return;
    }
    todo_.append("/");
    todo_.append(path);
    start();
    while (place_->error == 0 && place_->layer != Place::Layer::exempt && step()) {
    }
    if (todo_.is_too_long() || place_->name.is_too_long() ||
        place_->name.view().size() + overlay_folder().size() + source_name.size() >=
            Path::capacity) {
      place_->error = ENAMETOOLONG;
    }
    if (place_->error == 0 && path.ends_with('/') && place_->mode != 0 && !place_->is_folder() &&
        place_->layer != Place::Layer::exempt) {
      place_->error = ENOTDIR;
    }
    if (place_->error != 0) place_->layer = Place::Layer::missing;
  }

 private:
  void start() {
    rest_ = todo_.view();
    // A script that runs from the overlay is told its real path.
    if (is_within(rest_, overlay_folder())) rest_ = after(rest_, overlay_folder().size());
    place_->name.resize(0);
    place_->source.resize(0);
    place_->has_source = place_->has_entry = true;
    place_->layer = Place::Layer::overlay;
    place_->mode = S_IFDIR;
  }

  void start_again(std::string_view folder, std::string_view link) {
    const Path next(link.starts_with('/') ? "" : folder, link.starts_with('/') ? "" : "/", link,
                    rest_);
    if (next.is_too_long()) place_->error = ENAMETOOLONG;
    todo_.assign(next.view());
    start();
  }

  bool step() {
    rest_ = after(rest_, rest_.find_first_not_of('/'));
    if (rest_.empty()) return false;
    const std::string_view part = before(rest_, rest_.find('/'));
    rest_ = after(rest_, part.size());
    if (!place_->is_folder()) {
      place_->error = place_->exists() ? ENOTDIR : ENOENT;
      return false;
    }
    if (part == "..") {
      place_->name.drop_last_name();
      start_again(place_->name.view(), ".");
    } else if (part != ".") {
      enter(part);
    }
    return true;
  }

  void enter(std::string_view part) {
    const bool parent_in_overlay = place_->layer == Place::Layer::overlay;
    for (Path* const path : {&place_->name, &place_->source}) {
      path->append("/");
      path->append(part);
    }
    if (is_exempt(place_->name.view())) {
      place_->name.append(rest_);
      place_->layer = Place::Layer::exempt;
      return;
    }
    place_->layer = Place::Layer::missing;
    place_->has_entry = false;
    place_->mode = 0;
    if (parent_in_overlay) look_in_overlay();
    if (!place_->exists() && place_->has_source) look_at_original();
    if (!S_ISLNK(place_->mode) || (!follows_ && rest_.empty())) return;
    if (++links_ > most_links) place_->error = ELOOP;
    place_->name.drop_last_name();
    start_again(place_->name.view(), link_.view());
  }

  /// False if `link_` is no mark.
  bool obey_mark() {
    if (link_.view() == gone_mark) {
      place_->has_source = false;
    } else if (link_.view().starts_with(moved_mark)) {
      place_->has_source = true;
      place_->source.assign(after(link_.view(), moved_mark.size()));
    } else {
      return false;
    }
    return true;
  }

  void look_in_overlay() {
    Path entry(overlay_folder(), place_->name.view());
    const mode_t mode = kernel::status_of(entry.c_str()).st_mode;
    if (mode == 0) return;
    place_->has_entry = true;
    if (S_ISLNK(mode) && kernel::read_link(entry.c_str(), link_) && obey_mark()) return;
    place_->layer = Place::Layer::overlay;
    place_->mode = mode;
    entry.append(source_name);
    if (S_ISDIR(mode) && kernel::read_link(entry.c_str(), link_)) obey_mark();
  }

  void look_at_original() {
    place_->mode = kernel::status_of(place_->source.c_str()).st_mode;
    if (place_->mode == 0) {
      if (errno != ENOENT && errno != ENOTDIR) place_->error = errno;
      return;
    }
    place_->layer = Place::Layer::original;
    if (S_ISLNK(place_->mode)) kernel::read_link(place_->source.c_str(), link_);
  }

  Place* place_;
  bool follows_;
  int links_ = 0;
  Path todo_;
  std::string_view rest_;
  Path link_;
};

}  // namespace

Place::Place(int folder, const char* path, bool follows) {
  const int error_before = errno;
  Walk(*this, follows).run(folder, path);
  errno = error_before;
}

bool Place::is_folder() const { return exists() && S_ISDIR(mode); }

bool Place::is_original_folder() const {
  if (!is_folder() || !has_source || source.view() != name.view()) return false;
  return layer == Layer::original || S_ISDIR(kernel::status_of(source.c_str()).st_mode);
}

bool name_of_descriptor(int descriptor, Path& name, bool* in_overlay) {
  if (descriptor == AT_FDCWD) {
    const int size = kernel::call(SYS_getcwd, name.data(), Path::capacity);
    name.resize(static_cast<std::size_t>(std::max(size - 1, 0)));
  } else {
    kernel::read_link(
        Path("/proc/self/fd/", Digits(static_cast<unsigned>(descriptor)).view()).c_str(), name);
  }
  if (!name.view().starts_with('/')) return false;
  const bool is_inside = is_within(name.view(), overlay_folder());
  if (is_inside) name.assign(after(name.view(), overlay_folder().size()));
  if (in_overlay != nullptr) *in_overlay = is_inside;
  return true;
}

}  // namespace memgauge::file_guard
