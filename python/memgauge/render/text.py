"""Small pieces of wording, and users' text made safe for a terminal."""

from __future__ import annotations

import linecache
import os
import re

from memgauge._report_data import Located

_LARGEST_SOURCE_FILE = 2 << 20
_SECRET = (
    r"""(token|secret|passw(or)?d|key|auth)["']?\s*[=:]\s*b?["']|://[^/\s]+@|["']\w{32,}["']"""
)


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
    return None if place.file is None else f"{short_path(place.file)}:{place.line}"


def short_path(file: str) -> str:
    inside_package = file.rpartition("-packages/")[2]
    if inside_package != file:
        return inside_package
    try:
        here = os.path.join(os.getcwd(), "")
    except OSError:
        here = ""
    short = file.removeprefix(here)
    return os.path.basename(short) if os.path.isabs(short) else short


def source_line(place: Located, run_started: float) -> str:
    """The line's text, if its file is still the one that ran."""
    file = place.file or ""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return ""
    unchanged = status.st_mtime <= run_started and status.st_size <= _LARGEST_SOURCE_FILE
    if not (unchanged and file.endswith(".py") and os.path.isfile(file)):
        return ""
    text = linecache.getline(file, place.line or 0).strip()
    return "" if may_hold_secret(text) else text


def may_hold_secret(code: str) -> bool:
    """Reports get pasted into public bug trackers."""
    return re.search(_SECRET, code, re.IGNORECASE) is not None
