"""What a notebook shows of reports, tensors, readings and stages."""

from __future__ import annotations

import contextlib
import json
import linecache
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from memgauge import _core
from memgauge._core import format_size as size
from memgauge._report_data import Finding, Located, Process, ReportData, Tensors
from memgauge.render import details
from memgauge.render.chart import chart
from memgauge.render.display import Block, Display, Picture, Table
from memgauge.render.rows import row
from memgauge.render.statements import quote_of
from memgauge.render.summary import Headline, Summary
from memgauge.render.terminal import evidence_lines, report_lines
from memgauge.render.text import count, duration, location, short_path, source_line
from memgauge_startup.cell_names import split_cell_name

_MOST_ROWS = 15
_MOST_ROWS_IN_VERDICT = 5
# Of the largest row.
_LEAST_SHARE = 1 / 2000
_CLEAR_TRACEBACKS = "import memgauge; memgauge.clear_tracebacks()"
_CLEAR_OUTPUTS = "import memgauge; memgauge.clear_outputs()"
_MOST_HOLDERS = 5
_MOST_CELLS = 20
_SMALLEST_LEFTOVER = 1 << 20


class LiveTensors(Protocol):
    """What `memgauge.tensors` gives."""

    device: str
    in_tracebacks: int
    in_outputs: int

    def __iter__(self) -> Iterator[dict[str, Any]]: ...


def live_source(place: Located) -> str:
    """Of this process's own code."""
    if split_cell_name(place.file or ""):
        return _core.cell_sources().get(place.file or "", {}).get(str(place.line), "")
    return quote_of("".join(linecache.getlines(place.file or "")), place.line)


def _what(tensors: Tensors) -> str:
    if tensors.category == "workspaces":
        return "cuBLAS workspace"
    if tensors.shape is None:
        return count(tensors.count, "block") if tensors.count else "other"
    many = f"{tensors.count:,} x " if (tensors.count or 0) > 1 else ""
    return f"{many}{details.tensor_type(tensors)} {_role(tensors)}".rstrip()


def _role(tensors: Tensors) -> str:
    roles = {
        "optimizer": "optimizer state",
        **{it: it for it in ("parameters", "gradients", "buffers")},
    }
    return roles.get(tensors.category or "", "")


def _holder(tensors: Tensors) -> str:
    # A report leaves out the holders of weights.
    return tensors.holder or (_role(tensors) and (tensors.module or "").partition(".")[0]) or ""


def _merged(rows: Sequence[Tensors]) -> list[Tensors]:
    """Those that differ only in what the table leaves out."""
    alike: dict[object, dict[str, Any]] = {}
    for each in rows:
        key = (
            details.tensor_type(each),
            each.category == "workspaces",
            _role(each),
            _holder(each),
            location(each),
        )
        total = alike.setdefault(key, each.to_dict() | {"bytes": 0, "count": 0})
        total["bytes"] += each.bytes
        total["count"] += each.count or 0
    return sorted(map(Tensors, alike.values()), key=lambda each: -each.bytes)


def tensor_table(rows: Sequence[Tensors], most: int, source: Callable[[Located], str]) -> Table:
    rows = _merged(rows)
    most = min(most, sum(each.bytes >= rows[0].bytes * _LEAST_SHARE for each in rows))
    cells = [
        (size(each.bytes), _what(each), _holder(each), location(each) or "", source(each))
        for each in rows[:most]
    ]
    if rest := rows[most:]:
        cells.append((size(sum(each.bytes for each in rest)), "all the rest", "", "", ""))
    return Table((">Size", "Tensors", "Held by", "Made at", "Source"), cells)


def _leftover_lines(live: LiveTensors) -> Block:
    advice = (
        (
            live.in_tracebacks,
            f"old tracebacks hold {{}}; to free it, run `{_CLEAR_TRACEBACKS}`",
        ),
        (
            live.in_outputs,
            f"the outputs of cells hold {{}}; to free it, run `{_CLEAR_OUTPUTS}`",
        ),
    )
    return [row("Note", text.format(size(n))) for n, text in advice if n >= _SMALLEST_LEFTOVER]


def _live_blocks(live: LiveTensors) -> Iterator[Block]:
    total = sum(each["bytes"] for each in live)
    yield Headline(live.device, "info", f"{size(total)} in tensors now" if total else "no tensors")
    rows = [Tensors(each) for each in live]
    by_variable = Counter[str]()
    for each in rows:
        by_variable[re.split(r"\.|(?<!^Out)\[", each.holder or "")[0]] += each.bytes
    largest = by_variable.most_common(_MOST_HOLDERS)
    named = [f"{size(n)} {name}" for name, n in largest if name and n >= total / 100]
    yield [row("Held by", ", ".join(named))] if len(rows) > len(by_variable) > 1 else []
    yield tensor_table(rows, _MOST_ROWS, live_source)
    yield _leftover_lines(live)


def tensors_display(live: LiveTensors) -> Display:
    return Display(_live_blocks(live))


def reading_display(device: str, sizes: Mapping[str, int]) -> Display:
    text = ", ".join(f"{size(n)} {name}" for name, n in sizes.items())
    return Display([Headline(device, "info", text)])


def stage_display(name: str, figures: Mapping[str, tuple[int, int, int]]) -> Display:
    """For each device, the bytes at the stage's start, peak and end."""
    rows = [
        (device, size(peak), size(begin), size(end), details.signed_size(end - begin))
        for device, (begin, peak, end) in figures.items()
    ]
    table = Table(("Device", ">Peak", ">At start", ">At end", ">Left behind"), rows)
    return Display([Headline("STAGE", "info", name), table])


def _timeline(report: ReportData) -> Iterator[Block]:
    summary = Summary(report)
    device = summary.focus and details.main_device(summary.focus, summary.verdict)
    # The report may be a pickled one, or its recording may be gone.
    with contextlib.suppress(_core.Error):
        for timeline in json.loads(_core.small_timeline_json(report._native))["processes"]:
            for series in timeline["series"]:
                if series["device"] == (device.device if device else "host"):
                    yield Picture(chart(series, timeline["length"]))


def report_display(report: ReportData) -> Display:
    _, *lines = report_lines(report)
    return Display([Summary(report).headline(), lines, *_timeline(report)])


def cell_display(report: ReportData, *, with_verdict: bool) -> Display:
    """For `%%memgauge`."""
    summary = Summary(report)
    process = summary.focus
    assert process is not None
    device = details.main_device(process, summary.verdict)
    name = device.device if device else "host"
    cell = next((each for each in process.cells if each.device == name), None)
    steps = f", {count(process.steps, 'step')}" if process.steps else ""
    if cell is None:
        return Display([Headline("CELL", "info", "it took and freed no memory to speak of")])
    change = cell.end - cell.begin
    left = f"{'left behind' if change >= 0 else 'freed'} {size(abs(change))}"
    text = f"on {name}: peak {size(cell.peak)}, {left}; {duration(process.seconds)}{steps}"
    lines = []
    if device is not None:
        lines += [details.peak_line(device), *details.category_lines(device)]
        lines += details.line_lines(device, process, 3, inside=False)
    lines += details.host_lines(process, report.processes)
    lines += details.stage_lines(process, 4, automatic=False)
    findings = [each for each in report.findings if with_verdict or each.severity != "error"]
    headline = Headline(short_path(cell.name).upper(), "info", text)
    return Display([headline, lines, *_timeline(report), *_findings(summary, findings)])


def _findings(summary: Summary, findings: Sequence[Finding]) -> Iterator[Block]:
    for finding in findings[:3]:
        yield summary.headline_of(finding)
        yield list(evidence_lines(finding, summary.focus))


def verdict_display(report: ReportData, verdict: Finding, live: LiveTensors | None) -> Display:
    """For a cell that has run out of memory. `live` is what the device holds now."""
    summary = Summary(report)
    process = summary.focus
    assert process is not None
    *evidence, fix = evidence_lines(verdict, process)
    blocks: list[Block] = []
    device = details.main_device(process, verdict)
    if device is not None and device.at_failure is not None:
        # A row without a label continues the one before.
        own = [each.label for each in verdict.evidence]
        labels = [next(filter(None, own[at::-1]), "") for at in range(len(own))]
        in_table = ("Largest", "Tensors", *(() if verdict.kind == "leak" else ("Made at",)))
        evidence = [
            line for line, label in zip(evidence, labels, strict=True) if label not in in_table
        ]
        rows = device.at_failure.tensors
        blocks.append(
            tensor_table(rows, _MOST_ROWS_IN_VERDICT, lambda at: source_line(at, process))
        )
    fixes = [fix]
    if "PYTORCH_CUDA_ALLOC_CONF" in verdict.advice:
        fixes.append(row("", "restart the kernel, and do that with %env before you import torch"))
    if (
        live
        and live.in_tracebacks >= _SMALLEST_LEFTOVER
        and "clear_tracebacks" not in verdict.advice
    ):
        held = f"the tracebacks of this and earlier errors still hold {size(live.in_tracebacks)}"
        fixes.append(row("Also", f"{held}; before you try again, run `{_CLEAR_TRACEBACKS}`"))
    return Display([summary.headline_of(verdict), evidence, *blocks, fixes])


def _cell_table(process: Process, devices: Sequence[str]) -> Table:
    cells = [c for c in process.cells if c.device in devices and details.uses_memory(c)]
    largest = sorted(cells, key=lambda cell: -abs(cell.end - cell.begin))[:_MOST_CELLS]
    rows = [
        (
            short_path(cell.name),
            cell.device,
            size(cell.peak),
            details.signed_size(cell.end - cell.begin),
            size(cell.end),
            cell.exception or "" if cell.device != "cpu" or len(devices) == 1 else "",
        )
        for cell in filter(largest.__contains__, cells)
    ]
    if len(cells) > len(rows):
        rows.append((f"and {len(cells) - len(rows):,} that left less", "", "", "", "", ""))
    return Table(("Cell", "Device", ">Peak", ">Left behind", ">In use after", "Error"), rows)


def notebook_display(report: ReportData, live: Sequence[LiveTensors]) -> Display:
    """For `%memgauge`."""
    summary = Summary(report)
    assert summary.focus is not None
    table = _cell_table(summary.focus, [each.device for each in live] or ["host"])
    text = (
        "what each cell left behind"
        if table.rows
        else "no cell has taken memory since memgauge was loaded"
    )
    warnings = [each for each in report.findings if each.severity == "warning"]
    return Display(
        [
            Headline("NOTEBOOK", "info", text),
            table,
            *(block for each in live for block in _live_blocks(each)),
            list(details.host_lines(summary.focus, report.processes)),
            *_findings(summary, warnings),
        ]
    )
