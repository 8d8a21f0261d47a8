#include "cpython/interpreter_folders.hpp"

#include <nanobind/nanobind.h>

#include <cstdlib>

#include "cpython/frame_walker.hpp"
#include "model/metadata.hpp"
#include "monitor/code_folders.hpp"
#include "monitor/process.hpp"

namespace memgauge::cpython {
namespace {

std::string text_or_empty(PyObject* object) {
  return object != nullptr && PyUnicode_Check(object) ? to_utf8(object) : "";
}

/// A string among the globals of a module, if that has been imported.
std::string global_text(const char* module_name, const char* name) {
  PyObject* const module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
  if (module == nullptr || !PyModule_Check(module)) return "";
  return text_or_empty(PyDict_GetItemString(PyModule_GetDict(module), name));
}

std::string folder_of_module(const char* name) {
  const std::string file = global_text(name, "__file__");
  return file.empty() ? "" : file + "/..";
}

std::string variable_or(const char* name, const std::string& otherwise) {
  const char* const value = std::getenv(name);
  return value == nullptr || *value == '\0' ? otherwise : value;
}

std::string cache_folder() {
  return variable_or("XDG_CACHE_HOME", variable_or("HOME", "") + "/.cache");
}

/// Where `torch.hub.load` unpacks other people's repositories.
std::string torch_hub_folder() {
  if (std::string chosen = global_text("torch.hub", "_hub_dir"); !chosen.empty()) return chosen;
  return variable_or("TORCH_HOME", cache_folder() + "/torch") + "/hub";
}

}  // namespace

void note_code_folders(bool may_read_disk) {
  // Never destroyed: it is used at exit.
  static auto* const folders = new monitor::CodeFolders;
  folders->add(FolderKind::python, folder_of_module("os"));
  folders->add(FolderKind::torch, folder_of_module("torch"));
  folders->add(FolderKind::memgauge, folder_of_module("memgauge"));
  folders->add(FolderKind::memgauge, folder_of_module("memgauge_startup"));
  // What `trust_remote_code` downloads.
  folders->add(FolderKind::package, folder_of_module("transformers_modules"));
  folders->add(FolderKind::temporary, variable_or("TMPDIR", "/tmp"));
  folders->add(FolderKind::temporary, global_text("tempfile", "tempdir"));
  const std::string script = global_text("__main__", "__file__");
  // These may hold the script, which is not known at start-up.
  if (may_read_disk) {
    folders->add_store(FolderKind::packages, torch_hub_folder(), script);
    folders->add_store(FolderKind::cache, cache_folder(), script);
  }
  if (PyObject* const path = PySys_GetObject("path"); path != nullptr && PyList_Check(path)) {
    for (const nanobind::handle entry : nanobind::borrow<nanobind::list>(path)) {
      if (!PyUnicode_Check(entry.ptr())) continue;
      folders->add_import_folder(to_utf8(entry.ptr()), script, may_read_disk);
    }
  }
  folders->add_script(script, text_or_empty(PySys_GetObject("executable")));
  if (may_read_disk) folders->follow_links();
  monitor::current().set_metadata("", metadata::code_folders, folders->text());
}

}  // namespace memgauge::cpython
