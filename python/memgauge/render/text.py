"""Small pieces of wording, and users' text made safe for a terminal."""

from __future__ import annotations

import linecache
import os

from memgauge._report_data import Located, Process
from memgauge.render.statements import quote_of
from memgauge_startup.cell_names import cell_name, split_cell_name
from memgauge_startup.notebook_file import NotebookError, notebook_at

_LARGEST_SOURCE_FILE = 2 << 20


def printable(text: str) -> str:
    """Control characters become their escapes, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 48 * 3600:
        return f"{seconds / 86400:,.1f} days"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def location(place: Located) -> str | None:
    return None if place.file is None else file_and_line(place.file, place.line)


def file_and_line(file: str, line: int | None) -> str:
    return (
        f"{short_path(file)}, line {line}"
        if split_cell_name(file)
        else f"{short_path(file)}:{line}"
    )


def short_path(file: str) -> str:
    if cell := split_cell_name(file):
        return cell_name(cell[1])
    inside_package = file.rpartition("-packages/")[2]
    if inside_package != file:
        return inside_package
    try:
        here = os.path.join(os.getcwd(), "")
    except OSError:
        here = ""
    short = file.removeprefix(here)
    return os.path.basename(short) if os.path.isabs(short) else short


def source_line(place: Located, process: Process | None) -> str:
    """The line's statement, if it was recorded, or if its file is still the one that ran."""
    if process is None or place.file is None:
        return ""
    if (recorded := process.cell_sources.get(place.file, {}).get(str(place.line))) is not None:
        return recorded
    file, cell = split_cell_name(place.file) or (place.file, 0)
    try:
        status = os.stat(file)
        if status.st_mtime > process.started or not os.path.isfile(file):
            return ""
        if cell:
            return quote_of(notebook_at(file).code_of(cell), place.line)
    except (OSError, ValueError, IndexError, NotebookError):
        return ""
    is_source = file.endswith(".py") and status.st_size <= _LARGEST_SOURCE_FILE
    return quote_of("".join(linecache.getlines(file)), place.line) if is_source else ""
