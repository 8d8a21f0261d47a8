#pragma once

#include <set>
#include <string>
#include <string_view>

#include "model/code_map.hpp"

namespace memgauge::monitor {

/// Gathers the text of `metadata::code_folders` from what the interpreter says of itself. A folder
/// stays when it leaves `sys.path`, because its modules stay too.
class CodeFolders {
 public:
  /// A relative path is taken from the working folder. It reads no disk.
  void add(FolderKind kind, std::string_view path);

  /// A folder that a setting names for libraries' downloads or caches. It is left out if the user
  /// works in it, as after `torch.hub.set_dir(".")`.
  void add_store(FolderKind kind, std::string_view path, std::string_view script);

  /// An entry of `sys.path`. `script` is the main module's file, or empty. Unless `may_read_disk`,
  /// one whose name does not tell what it holds is left for a later call.
  void add_import_folder(std::string_view entry, std::string_view script, bool may_read_disk);

  /// The main module's file. It is the user's unless an installer put it beside `interpreter`.
  void add_script(std::string_view script, std::string_view interpreter);

  /// Adds where the libraries really lie, for those that are reached through a symbolic link too.
  void follow_links();

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void add_tidy(FolderKind kind, const std::string& folder);
  [[nodiscard]] bool is_in_library(const std::string& folder) const;
  void add_by_contents(const std::string& folder, bool has_users_files);

  std::string text_;
  std::set<std::pair<FolderKind, std::string>> folders_;
  std::set<std::string> examined_;
  std::set<std::string> followed_;
};

}  // namespace memgauge::monitor
