"""The views of `memgauge top`, fitted to a width."""

from __future__ import annotations

import sys
import textwrap
import time
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from memgauge._core import MemoryPool, ProcessSight
from memgauge._core import format_size as size
from memgauge._report_data import Device, Finding, Process, ReportData
from memgauge.render.details import devices_of_note
from memgauge.render.rows import row
from memgauge.render.summary import Headline, Summary, ending_of, name_of
from memgauge.render.terminal import title_line
from memgauge.render.text import count, duration, location, printable

# Narrower terminals lose these columns, in this order.
_DISPENSABLE = ("stage", "host", "use", "reserved", "trend", "of", "step", "peak", "process")
_LEFT_ALIGNED = ("process", "device", "use", "trend", "stage", "pool", "what")
_BAR_CELLS = 12
_TREND_CELLS = 12
_MOST_STAGE_CELLS = 40
_MOST_FINDINGS = 3
_STALE_SECONDS = 15


def _glyphs(blocks: str, plain: str) -> str:
    return blocks if (sys.stdout.encoding or "").lower().startswith("utf") else plain


def _bar(used: int, held: int, total: int) -> str:
    full, cached, empty = tuple(_glyphs("█▒·", "#+."))
    first, second = (min(round(_BAR_CELLS * part / total), _BAR_CELLS) for part in (used, held))
    return (full * first).ljust(second, cached).ljust(_BAR_CELLS, empty)


def _sparkline(device: Device) -> str:
    """The level after each step. A change of under a tenth of it does not fill the height."""
    levels = [point.allocated for point in device.trend if point.step]
    if len(levels) < 2:
        return ""
    cells = min(len(levels), _TREND_CELLS)
    shown = [levels[(len(levels) - 1) * cell // (cells - 1)] for cell in range(cells)]
    low, marks = min(shown), _glyphs("▁▂▃▄▅▆▇█", "_.-~=*%#")
    span = max(max(shown) - low, max(shown) // 10, 1)
    return "".join(marks[(level - low) * 7 // span] for level in shown)


def _table(rows: list[dict[str, str]], width: int) -> Iterator[Text]:
    names = [name for name in rows[0] if any(each[name] for each in rows)]
    widths = {name: max(len(name), *(cell_len(each[name]) for each in rows)) for name in names}
    for name in _DISPENSABLE:
        if sum(widths.values()) + 2 * (len(widths) - 1) > width:
            widths.pop(name, None)
    for position, cells in enumerate([{name: name for name in widths}, *rows]):
        padded = []
        for name, cells_wide in widths.items():
            gap = " " * (cells_wide - cell_len(cells[name]))
            padded.append(cells[name] + gap if name in _LEFT_ALIGNED else gap + cells[name])
        yield Text("  ".join(padded).rstrip(), style="" if position else "dim")


def _size(number: int | None) -> str:
    return "" if number is None else size(number)


def _process_rows(process: Process) -> Iterator[dict[str, str]]:
    stage = printable(process.open_stages[-1] if process.open_stages else "")
    if process.outcome != "running":
        stage = f"({ending_of(process)})"
    devices: list[Device | None] = [*devices_of_note(process)] or [None]
    for position, device in enumerate(devices):
        figures = dict.fromkeys(
            ("device", "allocated", "reserved", "peak", "of", "use", "trend"), ""
        )
        if device is not None:
            held = device.reserved or device.allocated
            figures = {
                "device": printable(device.device),
                "allocated": size(device.allocated),
                "reserved": _size(device.reserved),
                "peak": size(device.peak_allocated),
                "of": _size(device.capacity),
                "use": _bar(device.allocated, held, device.capacity) if device.capacity else "",
                "trend": _sparkline(device),
            }
        yield {
            "process": "" if position else name_of(process),
            "step": "" if position else f"{process.steps:,}",
            **figures,
            "host": "" if position else _size(process.rss),
            "stage": "" if position else stage[-_MOST_STAGE_CELLS:],
        }


def _wrapped(label: str, text: str, width: int) -> Iterator[Text]:
    for position, part in enumerate(textwrap.wrap(printable(text), max(width - 10, 10))):
        yield row("" if position else label, part)


def _roughly(seconds: float) -> str:
    return (
        f"{max(float(f'{seconds:.2g}'), 1):.0f} s" if seconds < 100 else duration(max(seconds, 120))
    )


def _finding_lines(finding: Finding, summary: Summary, width: int) -> Iterator[Text]:
    title, tone, text = summary.headline_of(finding)
    left = finding.seconds_left
    countdown = "" if left is None else f"out of memory in about {_roughly(left)}"
    yield title_line(Headline(title, tone, countdown))
    yield from _wrapped("", text + (f" ({location(finding)})" if finding.file else ""), width)


def _status_lines(summary: Summary, width: int) -> Iterator[Text]:
    focus = summary.focus
    if focus is None:
        yield title_line(Headline("RUNNING", "info", "no Python process has begun to record"))
        return
    pace = focus.seconds_per_step
    parts = [focus.program, f"step {focus.steps:,}", duration(focus.seconds)]
    if pace:
        parts.append(
            f"{duration(pace)} a step" if pace >= 1 else f"{1 / pace:,.{int(pace > 0.1)}f} steps/s"
        )
    while len(parts) > 2 and len("RUNNING  " + ", ".join(parts)) > width:
        parts.pop()
    yield title_line(Headline("RUNNING", "info", ", ".join(parts)))
    if focus.open_stages:
        yield from _wrapped("Stage", focus.open_stages[-1][-200:], width)
    if (silence := time.time() - focus.started - focus.seconds) > _STALE_SECONDS:
        yield row("Note", f"nothing recorded for {duration(silence)}")


def _host_lines(summary: Summary, width: int) -> Iterator[Text]:
    workers = [
        p.rss or 0 for p in summary.processes if (p.role, p.outcome) == ("worker", "running")
    ]
    if workers:
        yield row("Workers", f"{len(workers):,}, the largest {size(max(workers))}")
    for host in summary.report.hosts:
        if summary.focus is None or host.hostname != summary.focus.hostname:
            continue
        parts = (
            [f"the job takes {size(host.pss)} (PSS: shared pages are split among their users)"]
            if host.pss
            else []
        )
        if host.cgroup_limit and host.cgroup is not None:
            parts.append(f"cgroup {size(host.cgroup)} of {size(host.cgroup_limit)}")
        if host.shm_capacity and host.shm:
            parts.append(f"/dev/shm {size(host.shm)} of {size(host.shm_capacity)}")
        yield from _wrapped("Host", "; ".join(parts), width)
        return


def _cut(lines: list[Text], width: int) -> list[Text]:
    for line in lines:
        line.truncate(width, overflow="crop")
    return lines


def job_lines(
    report: ReportData, width: int, height: int | None, *, found: str | None, other_jobs: int
) -> list[Text]:
    summary = Summary(report)
    above = list(_status_lines(summary, width))
    if found is not None:
        others = f", and {count(other_jobs, 'other job')} not shown" if other_jobs else ""
        above.append(row("Folder", found + others))
    kinds = {each.kind: each for each in reversed(report.findings) if each.severity != "note"}
    for finding in [*reversed(kinds.values())][:_MOST_FINDINGS]:
        above += _finding_lines(finding, summary, width)
    below = list(_host_lines(summary, width))
    # On a low screen, the process that the verdict is about must stay in sight.
    processes = sorted(summary.working, key=lambda each: each.outcome != "running")
    room = None if height is None else max(height - len(above) - len(below) - 4, 1)
    rows = [each for process in processes for each in _process_rows(process)]
    if room is not None and len(rows) > room:
        processes.sort(key=lambda each: each is not summary.focus)
        below.insert(0, Text(f"and {count(len(rows) - room, 'more row')}", style="dim"))
        rows = [each for process in processes[:room] for each in _process_rows(process)][:room]
    table = [Text(), *_table(rows, width), Text()] if rows else []
    return _cut([*above, *table, *below], width)


def machine_lines(pools: list[MemoryPool], why_no_gpu: str, width: int, state: str) -> list[Text]:
    title = title_line(Headline("MACHINE", "info", state))
    return _cut([title, Text(), *_pool_lines(pools, why_no_gpu, width)], width)


def process_lines(pid: int, sight: ProcessSight, why_no_gpu: str, width: int) -> list[Text]:
    """For a process that is not recorded."""
    text = f"{pid} {sight.name}; only its totals can be seen from outside"
    lines = [title_line(Headline("NOT RECORDED", "warning", text)), Text()]
    lines += _pool_lines(sight.pools, why_no_gpu, width)
    lines.append(Text())
    if sight.peak_resident is not None:
        lines.append(row("Host", f"process {pid} alone has peaked at {size(sight.peak_resident)}"))
    start = f"start it as: memgauge run {sight.script or 'CMD'} ..."
    if "ipykernel" in sight.script or "kernel_launcher" in sight.script:
        start = "run this in the notebook: %load_ext memgauge"
    elif sight.script == "memgauge":
        start = "put `memgauge run` before its command"
    lines += _wrapped("Next", f"to see its tensors, lines and leaks, {start}", width)
    return _cut(lines, width)


def _pool_lines(pools: list[MemoryPool], why_no_gpu: str, width: int) -> list[Text]:
    rows = []
    for pool in pools:
        rows.append(
            {
                "pool": pool.label,
                "used": size(pool.used) if pool.total else "",
                "of": size(pool.total) if pool.total else "",
                "use": _bar(pool.used, pool.used, pool.total) if pool.total else "",
                "what": printable(pool.detail)[: max(width // 3, 16)],
            }
        )
        for user in pool.users:
            what = printable(f"{user.pid} {user.name}")[: max(width // 2, 24)]
            rows.append({"pool": "", "used": _size(user.bytes), "of": "", "use": "", "what": what})
    lines = list(_table(rows, width)) if rows else []
    if not any(pool.label.startswith("GPU") for pool in pools):
        lines += [Text(), *_wrapped("No GPU", why_no_gpu, width)]
    return lines
