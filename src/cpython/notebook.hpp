#pragma once

#include <nanobind/nanobind.h>

#include <set>
#include <string>
#include <vector>

#include "cpython/scopes.hpp"

// What IPython keeps beside the user's variables. Needs the GIL.
namespace memgauge::cpython {

/// `shell` is IPython's `InteractiveShell`.
void watch_shell(nb::handle shell);

void note_variables_before_cell();

/// IPython has put it among the user's variables, as it does `_7` and `Out`.
bool is_shells_variable(nb::handle name, nb::handle value);

/// Fills in `outputs` and `last_errors`, less the exceptions that are being dealt with.
void add_what_interpreter_keeps(Scopes& scopes, const std::vector<nb::object>& current);

/// The notebook's variables that neither the running cell nor any function in the notebook names,
/// and those that this cell is about to replace. Empty unless a cell is running.
std::set<std::string> variables_of_other_cells(const Scopes& scopes);

}  // namespace memgauge::cpython
