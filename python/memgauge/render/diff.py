"""What changed between two runs, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from memgauge._core import format_size as size
from memgauge._report_data import Finding, Located
from memgauge.render.rows import row
from memgauge.render.text import count, location, printable

_MOST_ROWS = 6
_MOST_DEVICES = 4
_OUTCOMES = {"device_oom": "out of memory", "unknown": "not recorded"}


def diff_lines(diff: dict[str, Any], *, full: bool) -> Iterator[Text]:
    devices = diff["devices"]
    yield _title(devices[0])
    endings = [_OUTCOMES.get(diff[key], diff[key]) for key in ("outcome_before", "outcome_after")]
    if endings[0] != endings[1]:
        yield row("Outcome", " -> ".join(endings))
    for label, key in (("New", "new_findings"), ("Gone", "gone_findings")):
        for finding in map(Finding, diff[key]):
            where = f" ({location(finding)})" if finding.file else ""
            yield row(label, f"{finding.kind.replace('_', ' ')}: {finding.summary}{where}")
    yield row("", f"{'change':>10}{'before':>11}{'after':>11}")
    yield from _device_lines(devices[0], most=None if full else _MOST_ROWS)
    others = [device for device in devices[1:] if full or device["peak_allocated"]["change"]]
    for device in others if full else others[:_MOST_DEVICES]:
        if full:
            yield Text()
            yield from _device_lines(device, most=None)
        else:
            yield _figures("Peak", device["peak_allocated"], f"allocated on {_name(device)}")
    if not full and others[_MOST_DEVICES:]:
        yield row("", f"and {count(len(others) - _MOST_DEVICES, 'more device')}; see --full")
    if diff["peak_rss"]:
        yield _figures("Host", diff["peak_rss"], "of RAM (varies from run to run)")
    for notice in diff["notices"]:
        yield row("Note", notice)


def _name(device: dict[str, Any]) -> str:
    return str(device["device"]) + ("" if device["rank"] is None else f" of rank {device['rank']}")


def _title(device: dict[str, Any]) -> Text:
    peak = device["peak_allocated"]
    change, subject = peak["change"], f"the peak on {_name(device)}"
    if not change:
        title, text = ("SAME", "bold"), f"{subject} is {size(peak['after'] or 0)} in both"
    else:
        title = ("MORE", "bold red") if change > 0 else ("LESS", "bold green")
        share = f" ({abs(change) / peak['before']:.1%})" if peak["before"] else ""
        text = f"{subject} {'rose' if change > 0 else 'fell'} by {size(abs(change))}{share}"
    return Text.assemble(title, "  ", printable(text))


def _figures(label: str, figures: dict[str, Any], name: str) -> Text:
    change = figures["change"]
    signed = f"{'+' if change > 0 else '-'}{size(abs(change))}" if change else "0"
    sides = ("-" if figures[key] is None else size(figures[key]) for key in ("before", "after"))
    return row(label, f"{signed:>10}{''.join(side.rjust(11) for side in sides)}  {name}")


def _line_name(line: dict[str, Any]) -> str:
    if line["file"] is None:
        return "no Python line"
    was = line["was"] and location(Located(line["was"]))
    here = location(Located(line))
    function = f" in {line['function']}" if line["function"] else ""
    return f"{here}{function}" + (f" (was {was})" if was and was != here else "")


def _categories(device: dict[str, Any]) -> list[dict[str, Any]]:
    """With cuBLAS's workspaces taken out of `other`, as in the report."""
    workspaces = device["workspaces"]
    rows = [{**workspaces, "name": "cuBLAS workspaces"}] if workspaces else []
    for category in device["categories"]:
        rows.append(dict(category))
        if category["name"] == "other":
            rows[-1] |= {key: category[key] - part for key, part in workspaces.items() if part}
    return sorted(rows, key=lambda each: -abs(each["change"]))


def _device_lines(device: dict[str, Any], most: int | None) -> Iterator[Text]:
    yield _figures("Peak", device["peak_allocated"], f"allocated on {_name(device)}")
    if device["peak_reserved"]:
        yield _figures("", device["peak_reserved"], "reserved")
    tables = {"Category": "categories", "Stage": "stages", "Line": "lines", "Module": "modules"}
    for label, key in tables.items():
        rows = _categories(device) if key == "categories" else device[key]
        changed = [each for each in rows if each["change"]]
        for position, each in enumerate(changed[:most]):
            name = _line_name(each) if key == "lines" else each["name"]
            yield _figures("" if position else label, each, name)
        if most is not None and changed[most:]:
            yield row("", f"and {len(changed) - most:,} more; see --full")
