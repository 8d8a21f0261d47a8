#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>

#include "preload/file_guard/path.hpp"
#include "preload/file_guard/settings.hpp"

// The program's view of the files: the originals, under an overlay that takes every change.
//
// The overlay is a folder that mirrors absolute paths. Besides new and changed files it has marks,
// which are symbolic links with targets that no program uses.
namespace memgauge::file_guard {

/// The original of this name is deleted. In a folder's `source_name`: no original shows through.
constexpr std::string_view gone_mark = "\001gone";
/// Followed by a path: the original of this name, or of this folder, is the one that lies there.
constexpr std::string_view moved_mark = "\001at";
constexpr std::string_view source_name = "/.\001source";

/// What a path means in the view.
struct Place {
  enum class Layer : std::uint8_t { missing, original, overlay, exempt };

  /// `follows` is whether a link at the very end is followed.
  Place(int folder, const char* path, bool follows);

  [[nodiscard]] bool exists() const { return layer != Layer::missing; }
  [[nodiscard]] bool is_folder() const;
  /// A folder that lies where it always did.
  [[nodiscard]] bool is_original_folder() const;

  /// Why not even its parent could be reached, or zero.
  int error = 0;
  Layer layer = Layer::missing;
  mode_t mode = 0;
  /// The overlay has something of this name, if only a mark.
  bool has_entry = false;
  bool has_source = true;
  /// Absolute, and free of links.
  Path name;
  /// Where its original would lie, if `has_source`.
  Path source;
};

/// The name in the view of what a descriptor, or AT_FDCWD, refers to. False if it has none.
/// `in_overlay` is set if it really lies there.
bool name_of_descriptor(int descriptor, Path& name, bool* in_overlay = nullptr);

}  // namespace memgauge::file_guard
