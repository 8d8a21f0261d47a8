"""The report as one page that needs no network."""

from __future__ import annotations

import base64
import hashlib
import importlib.util
import json
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from memgauge import __version__, _core
from memgauge._report_data import Device, Process, ReportData
from memgauge.render import details, text
from memgauge.render import shrink as shrinking
from memgauge.render.anonymous import Anonymizer
from memgauge.render.summary import Summary, ending_of, name_of

SIGNATURE = b'<meta name="generator" content="memgauge'

_FOLDER = Path(__file__).parent
_SCRIPTS = (
    "common",
    "series",
    "readout",
    "timeline",
    "flame",
    "segments",
    "ranks",
    "tables",
    "main",
)
_MOST_RANKS_DRAWN = 64


class _Panel(NamedTuple):
    """One of the choices under the verdict. Without a device it is about the host's memory."""

    place: int
    process: Process
    device: Device | None
    is_first: bool


def _panels(summary: Summary, shown: set[int]) -> list[_Panel]:
    verdict, panels = summary.verdict, []
    for place in sorted(shown):
        process = summary.processes[place]
        devices: list[Device | None] = [*details.devices_of_note(process)]
        first = details.main_device(process, verdict)
        if process.peak_rss is not None or not devices:
            devices.append(None)
            first = None if verdict and verdict.device in ("host", "shm", "pinned") else first
        for device in devices:
            is_first = place == summary.report.focus and (device and device.device) == (
                first and first.device
            )
            panels.append(_Panel(place, process, device, is_first))
    return panels


def _plotly() -> str:
    """Importing the package would take longer than making the page."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise _core.Error("the page needs the plotly package, which is not installed")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")


def _as_text(value: object) -> object:
    """Runs on all that the template prints, before it is escaped."""
    return text.printable(value) if type(value) is str else value


def _facts(summary: Summary, shown: set[int]) -> dict[str, Any]:
    """What the scripts need to know beside the timelines."""
    processes = {
        index: {
            "name": name_of(process),
            "steps": process.steps,
            "hostname": process.hostname,
            "devices": {
                device.device: {"capacity": device.capacity, "room": device.room}
                for device in process.devices
            },
        }
        for index, process in enumerate(summary.processes)
        if index in shown
    }
    hosts = [
        {"hostname": h.hostname, "cgroup": h.cgroup_limit, "shm": h.shm_capacity}
        for h in summary.report.hosts
    ]
    ranks = [
        {"name": name_of(process), "isFocus": process is summary.focus, "trend": device["trend"]}
        for process in sorted(summary.working, key=lambda each: each is not summary.focus)
        if (device := details.main_device(process))
    ]
    return {"processes": processes, "hosts": hosts, "ranks": ranks[:_MOST_RANKS_DRAWN]}


def _leaks(summary: Summary, timelines: dict[str, Any]) -> dict[object, dict[str, int]]:
    """The leaked bytes in each category of a peak, by host, pid and device."""
    return {
        (process.hostname, process.pid, series["device"]): series["leakedAtPeak"]
        for timeline in timelines["processes"]
        for process in [summary.processes[timeline["index"]]]
        for series in timeline["series"]
    }


def _script_data(json_text: str) -> Markup:
    return Markup(json_text.replace("<", "\\u003c"))


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def page(
    report: ReportData,
    progress: Callable[[float], None] | None = None,
    *,
    shrink: dict[str, Any] | None = None,
    anonymizer: Anonymizer | None = None,
) -> str:
    """`shrink` has the fields of that command's JSON. `anonymizer` has made `report`."""
    summary = Summary(report)
    timelines_json = _core.timelines_json(report._native, progress)
    timelines = json.loads(timelines_json)
    if anonymizer is not None:
        anonymizer.timelines(timelines)
        timelines_json = json.dumps(timelines, separators=(",", ":"))
    shown = {timeline["index"] for timeline in timelines["processes"]}
    if report.focus is not None:
        shown.add(report.focus)
    ours = "\n".join((_FOLDER / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    scripts = [_plotly(), f'"use strict";\n{ours}']
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "size": _core.format_size,
        "duration": text.duration,
        "counted": text.count,
        "location": text.location,
        "source": text.source_line,
        "name": name_of,
        "ending": ending_of,
        "number": "{:,}".format,
        "date": lambda at: (
            f"{datetime.fromtimestamp(min(at, 2e11), timezone.utc):%Y-%m-%d %H:%M} UTC"
        ),
    }
    environment.globals |= {"details": details, "shrinking": shrinking}
    return environment.get_template("page.html").render(
        report=report,
        summary=summary,
        shrink=shrink,
        panels=_panels(summary, shown),
        leaks=_leaks(summary, timelines),
        has_ranks=len(shown) > 1,
        notices=[*report.notices, *timelines["notices"]],
        version=__version__,
        style=Markup((_FOLDER / "style.css").read_text("utf-8")),
        timelines=_script_data(timelines_json),
        facts=_script_data(json.dumps(_facts(summary, shown), separators=(",", ":"))),
        scripts=[Markup(script) for script in scripts],
        digests=[_digest(script) for script in scripts],
    )
