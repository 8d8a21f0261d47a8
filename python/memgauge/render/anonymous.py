"""A report without host names and folders, for `report --anonymous`."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from memgauge._report_data import Located, ReportData
from memgauge.render.text import source_line

AnyReport = TypeVar("AnyReport", bound=ReportData)

# A path in quotes may have blanks. Others end at one.
_PATH = re.compile(
    r"""(?<=['"`])(?:[A-Za-z]:|~|\.\.?|\w+:/)?[/\\][^'"`]+(?=['"`])"""
    r"""|(?<![\w./\\])(?:[A-Za-z]:|~)?(?:[/\\][^\s/\\'"`,;()]+){2,}"""
)
# In a line of code, any of these may name a customer, a file or a key. "cuda:0" does not.
_TEXT_IN_CODE = re.compile(r"""(['"])((?:\\.|(?!\1).)*)(?:\1|$)|\s*#.*""")
_WORD = re.compile(r"[a-z_]{0,16}(:?\d{1,2})?")
_INSTALLED = re.compile(r".*(?:-packages|[/\\]lib[/\\]python3\.\d+t?)[/\\]")
# Their values are memgauge's own words, which a host may be named after.
_FIXED = {"outcome", "role", "kind", "severity", "source", "device", "category", "dtype", "label"}


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(inner)


class Anonymizer:
    """Gives each host and file the same new name wherever it appears."""

    def __init__(self, report: ReportData) -> None:
        names = (each.get("hostname") for each in _objects_in(report._fields))
        hosts = dict.fromkeys(name for name in names if name)
        self._hosts = {name: f"host-{number}" for number, name in enumerate(hosts, 1)}
        # A recording's file name has an underscore for the host name's last dot.
        spellings = {
            spelling: new
            for name, new in self._hosts.items()
            for spelling in ("_".join(name.rsplit(".", 1)), name)
        }
        self._spellings = dict(sorted(spellings.items(), key=lambda each: -len(each[0])))
        self._files: dict[str, str] = {}

    def file(self, path: str) -> str:
        """A package's file keeps its path inside the package. Any other keeps only its name."""
        if path and path not in self._files:
            name = (
                _INSTALLED.sub("", path) if _INSTALLED.match(path) else re.split(r"[/\\]", path)[-1]
            )
            taken = sum(re.sub(r"^\d+/", "", each) == name for each in self._files.values())
            self._files[path] = f"{taken + 1}/{name}" if taken else name
        return self._files.get(path, path)

    def text(self, text: str) -> str:
        if "/" in text or "\\" in text:
            text = re.sub(r"'[^']*/([^/']+\.(?:mgr|host|exit))'", r"'\1'", text)
            text = _PATH.sub(self._without_folders, text)
        for name, new in self._spellings.items():
            if name in text:
                text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", new, text)
        return text

    def code(self, line: str) -> str:
        """Without its comment, and without strings other than short words."""

        def shorten(found: re.Match[str]) -> str:
            if found[1] is None:
                return ""
            return found[0] if _WORD.fullmatch(found[2]) else f"{found[1]}...{found[1]}"

        return self.text(_TEXT_IN_CODE.sub(shorten, line))

    def _without_folders(self, path: re.Match[str]) -> str:
        if path[0] in ("/dev/shm", "/proc/self/status"):
            return path[0]
        *folders, name = re.split(r"[/\\]", path[0].rstrip("/\\"))
        # The last name in "/home/name" is a user's.
        return f".../{name}" if len(folders) > 2 else "..."

    def value(self, value: Any, key: str = "") -> Any:
        if key == "cell_sources":
            return {
                self.file(name): {number: self.code(line) for number, line in lines.items()}
                for name, lines in value.items()
            }
        if isinstance(value, dict):
            is_cell = "exception" in value and "begin" in value
            keys = {name: "file" if is_cell and name == "name" else name for name in value}
            return {name: self.value(inner, keys[name]) for name, inner in value.items()}
        if isinstance(value, list):
            return [self.value(inner, key) for inner in value]
        if not isinstance(value, str) or key in _FIXED or key in ("program", "function"):
            return value
        if key == "hostname":
            return self._hosts.get(value, value)
        return self.file(value) if key == "file" else self.text(value)

    def report(self, report: AnyReport) -> AnyReport:
        made = copy.copy(report)
        made._fields = self.value(report._fields)
        made._json = json.dumps(made._fields, indent=1)
        # The files cannot be found by their new names, so their lines are looked up now.
        first = min(report.processes, key=lambda process: process.started, default=None)
        quotes: dict[str, dict[str, str]] = {}
        for process in [*report.processes, None]:
            for place in map(Located, _objects_in(process._fields if process else report._fields)):
                if "file" in place._fields and place.file is not None:
                    known = quotes.setdefault(self.file(place.file), {})
                    if not known.get(str(place.line)):
                        known[str(place.line)] = self.code(source_line(place, process or first))
        for fields in made._fields["processes"]:
            fields["cell_sources"] = quotes
        return made

    def timelines(self, timelines: dict[str, Any]) -> None:
        """Changes them in place."""
        timelines["notices"] = self.value(timelines["notices"])
        for each in (*timelines["processes"], *timelines["hosts"]):
            each["stageNames"] = self.value(each["stageNames"])
            each["lines"] = [[self.file(file), *rest] for file, *rest in each["lines"]]
