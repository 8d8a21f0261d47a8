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
    if place.file is None:
        return None
    inside_package = place.file.rpartition("-packages/")[2]
    if inside_package != place.file:
        return f"{inside_package}:{place.line}"
    try:
        here = os.path.join(os.getcwd(), "")
    except OSError:
        here = ""
    short = place.file.removeprefix(here)
    return f"{os.path.basename(short) if os.path.isabs(short) else short}:{place.line}"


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
    # Reports get pasted into public bug trackers.
    return "" if re.search(_SECRET, text, re.IGNORECASE) else text
