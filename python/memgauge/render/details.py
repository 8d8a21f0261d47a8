"""A process's figures: its peaks and what fills them, the host, and its stages."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from memgauge._core import format_size as size
from memgauge._report_data import (
    Breakdown,
    CellRow,
    Device,
    Finding,
    Host,
    Line,
    Peak,
    Place,
    Process,
    Tensors,
)
from memgauge.render.rows import row
from memgauge.render.text import count, location, printable, short_path, source_line

_MOST_MODULES = 10
_MOST_TENSOR_ROWS = 12
_MOST_INNER_LINES = 5
# CPU tensors beside a GPU, and the host's side pools, are worth a mention from here up.
_SMALLEST_MENTION = 1 << 20


def devices_of_note(process: Process) -> list[Device]:
    return [
        device
        for position, device in enumerate(process.devices)
        if position == 0 or device.device != "cpu" or device.peak_allocated >= _SMALLEST_MENTION
    ]


def main_device(process: Process, verdict: Finding | None = None) -> Device | None:
    named = verdict and verdict.device
    return max(
        devices_of_note(process),
        key=lambda device: (device.device == named, device.device != "cpu", device.peak_allocated),
        default=None,
    )


def peak_line(device: Device) -> Text:
    text = f"peak {size(device.peak_allocated)} " + (
        "in tensors" if device.device == "cpu" else "allocated"
    )
    if device.peak_reserved is not None:
        text += f", {size(device.peak_reserved)} reserved"
    if device.capacity is not None:
        text += f", of {size(device.capacity)}"
    if device.source == "counters":
        text += " (from counters)"
    if device.device == "cpu" and "allocated" in device.estimates:
        text += " (of those made since memgauge was imported)"
    return row(device.device, text)


def step_of(place: Place) -> str:
    """Outside every stage, the first step may not have begun, as when the model is built."""
    return (
        f"in step {place.step + 1:,}"
        if place.step or place.stage
        else "before the first optimizer step"
    )


def place_lines(place: Place, process: Process) -> Iterator[Text]:
    parts = [
        f"at {location(place)}",
        f"in {place.stage}" if place.stage else "",
        "without gradients" if place.without_gradients and place.stage else "",
        step_of(place) if place.step < process.steps else "",
    ]
    if place.file is not None:
        yield row("", ", ".join(filter(None, parts)))


def named_parts(peak: Peak) -> list[tuple[str, int]]:
    """The categories, largest first, with the parts of "other" that have names taken out of it."""
    named = {"data": peak.data, "buffers": peak.buffers, "cuBLAS workspaces": peak.workspaces}
    parts = Counter({**(peak.categories or {}), **named})
    parts["other"] -= sum(named.values())
    return [(name, n) for name, n in parts.most_common() if n > 0]


def category_lines(device: Device, *, at_failure: bool = False) -> Iterator[Text]:
    failure = device.at_failure if at_failure else None
    peak = failure or device.at_peak
    if not peak.categories or not (terms := [f"{size(n)} {name}" for name, n in named_parts(peak)]):
        return
    if "categories" in device.estimates:
        terms[-1] += " (estimate)"
    split = (len(terms) + 1) // 2 if len(terms) > 4 else 4
    label = "At error" if failure else "At peak"
    yield row(label, ", ".join(terms[:split]) + ("," if terms[split:] else ""))
    if terms[split:]:
        yield row("", ", ".join(terms[split:]))


def tensor_type(tensors: Tensors) -> str:
    return "" if tensors.shape is None else f"{tensors.dtype}{tensors.shape}"


def never_read_text(device: Device) -> str:
    unread = device.at_peak.never_read
    if not unread or unread < device.peak_allocated / 100:
        return ""
    without = size(device.peak_allocated - unread)
    text = f"{size(unread)} is never read again; without it, this peak would be {without}"
    placed = (each for each in device.at_peak.tensors if each.read_again is False and each.file)
    largest = next(placed, None)
    return f"{text}. The most is from {location(largest)}" if largest else text


def tensor_lines(device: Device) -> Iterator[Text]:
    rows = device.at_peak.tensors
    if not any(each.shape is not None for each in rows):
        return
    for position, each in enumerate(rows[:_MOST_TENSOR_ROWS]):
        blocks = count(each.count, "block") if each.count else "blocks"
        is_made = each.category in ("activations", "temporaries", "data", None)
        parts = [
            blocks if each.shape is None else f"{each.count:,} x {tensor_type(each)}",
            f"from {each.operator}" if each.operator and is_made else each.category,
            each.module and f"in {each.module}",
            is_made and each.file and f"at {location(each)}",
            is_made and each.holder and f"held by {each.holder}",
            "never read again" if each.read_again is False else "",
        ]
        text = ", ".join(part for part in parts if part)
        yield row("" if position else "Tensors", f"{size(each.bytes):>9}  {text}")
    if rest := rows[_MOST_TENSOR_ROWS:]:
        yield row("", f"{size(sum(each.bytes for each in rest)):>9}  in smaller groups")
    if unread := never_read_text(device):
        yield row("", unread)


def trend_lines(device: Device, process: Process) -> Iterator[Text]:
    if device.after_steps is None or process.steps < 4:
        return
    low, high = size(device.after_steps["lowest"]), size(device.after_steps["highest"])
    level = f"flat at {low}" if low == high else f"between {low} and {high}"
    yield row("Trend", f"{level} after each of the last {count(process.steps // 2, 'step')}")


def lines_of(peak: Peak) -> list[Line]:
    """With cuBLAS's workspaces apart from the lines that happened to need them first."""
    workspaces = sum(line.workspaces for line in peak.lines)
    blank: dict[str, object] = dict.fromkeys(("file", "line", "function"))
    blank |= {"in_backward": 0, "inside": []}
    lines = [Line(blank | {"bytes": workspaces, "workspaces": workspaces})]
    for line in peak.lines:
        own = line.bytes - line.workspaces
        parts = {"bytes": own, "in_backward": min(line.in_backward, own), "workspaces": 0}
        lines.append(Line(line.to_dict() | parts))
    return sorted((line for line in lines if line.bytes), key=lambda line: -line.bytes)


def no_line(device: Device, line: Line) -> str:
    if line.workspaces:
        return "cuBLAS workspaces"
    return (
        "no Python line"
        if device.source == "snapshot"
        else "made before memgauge started, or outside Python"
    )


def line_lines(device: Device, process: Process, most: int, *, inside: bool) -> Iterator[Text]:
    lines = lines_of(device.at_peak)
    shown = lines[:most]
    places = [location(line) or no_line(device, line) for line in shown]
    width = max((len(p) for p, line in zip(places, shown, strict=True) if line.file), default=0)
    for position, (place, line) in enumerate(zip(places, shown, strict=True)):
        code = source_line(line, process)
        text = f"{size(line.bytes):>9}  {place.ljust(width if code else 0)}"
        yield row("" if position else "By line", text, code)
        if inside and line.file and line.in_backward:
            yield row("", f"{size(line.in_backward):>13}  in the backward pass")
        # One call such as `trainer.train()` says little by itself.
        if sum(inner.bytes for inner in line.inside) > device.peak_allocated / 2:
            for inner in line.inside[: _MOST_INNER_LINES if inside else 2]:
                yield row("", f"{size(inner.bytes):>13}  {location(inner)} in {inner.function}")
    if inside and (rest := lines[most:]):
        yield row(
            "", f"{size(sum(line.bytes for line in rest)):>9}  {count(len(rest), 'more line')}"
        )


def module_groups(device: Device) -> list[tuple[str, int]]:
    """The same part of every layer shares a name: `model.layers.*.mlp`."""
    groups: Counter[str] = Counter()
    for module in device.at_peak.modules:
        groups[re.sub(r"\.\d+(?=\.\D)", ".*", module.name or "no module")] += module.bytes
    return [] if set(groups) <= {"no module"} else groups.most_common()


def module_lines(device: Device) -> Iterator[Text]:
    ranked = module_groups(device)
    for position, (name, total) in enumerate(ranked[:_MOST_MODULES]):
        yield row("" if position else "By module", f"{size(total):>9}  {name}")
    if rest := ranked[_MOST_MODULES:]:
        yield row("", f"{size(sum(total for _, total in rest)):>9}  {len(rest):,} more")


def cache_line(device: Device) -> Text:
    parts = [count(device.segments_allocated, "cudaMalloc call")]
    if "retries" not in device.unknown:
        parts.append(f"{device.retries:,} {'retry' if device.retries == 1 else 'retries'}")
    return row("Cache", ", ".join(parts))


def breakdown_line(parts: Breakdown, peak_reserved: int) -> Text:
    terms = {"tensors": parts.tensors, "cache": parts.cache}
    if parts.context is None or parts.other_processes is None:
        terms["context, libraries and other processes"] = parts.outside
    else:
        terms |= {"context and libraries": parts.context, "other processes": parts.other_processes}
    listed = " + ".join(f"{size(n)} {name}" for name, n in terms.items() if n)
    shared = " (shared with the host)" if parts.unified else ""
    terms_and_free = " + ".join(filter(None, (listed, f"{size(parts.free)} free")))
    missed = (
        " (the driver was not read at the peak)"
        if parts.tensors + parts.cache < 0.9 * peak_reserved
        else ""
    )
    return row("Driver", f"{terms_and_free} = {size(parts.total)}{shared}{missed}")


def limit_lines(host: Host, own_peak: int) -> Iterator[Text]:
    parts = []
    if host.peak_pss and host.peak_pss > 1.05 * own_peak:
        parts.append(f"all processes about {size(host.peak_pss)}")
    if host.cgroup_limit and host.peak_cgroup is not None:
        parts.append(f"cgroup about {size(host.peak_cgroup)} of {size(host.cgroup_limit)}")
    if host.shm_capacity and host.peak_shm and host.peak_shm > host.shm_capacity / 10:
        parts.append(f"/dev/shm about {size(host.peak_shm)} of {size(host.shm_capacity)}")
    if host.oom_kills:
        parts.append(f"{count(host.oom_kills, 'kill')} by Linux for lack of memory")
    if parts:
        yield row("", "; ".join(parts))


def workers_of(parent: Process, processes: list[Process]) -> list[Process]:
    """The largest first."""
    own = (p for p in processes if (p.hostname, p.parent_pid) == (parent.hostname, parent.pid))
    workers = [each for each in own if each.role == "worker" and each.devices]
    return sorted(workers, key=lambda worker: -(worker.peak_rss or 0))


def host_lines(focus: Process, processes: list[Process]) -> Iterator[Text]:
    if focus.peak_rss is None:
        return
    parts = [f"peak {size(focus.peak_rss)} of RAM"]
    if (focus.malloc_free or 0) > max(focus.peak_rss / 10, _SMALLEST_MENTION):
        parts.append(
            f"about {size(focus.malloc_free or 0)} is freed, but malloc has not returned it"
        )
    if focus.pinned and focus.pinned["peak"] >= _SMALLEST_MENTION:
        parts.append(f"{size(focus.pinned['peak'])} pinned")
    for largest in workers_of(focus, processes)[:1]:
        parts.append(
            f"{count(focus.workers, 'worker')} in all, the largest {size(largest.peak_rss or 0)}"
        )
    yield row("Host", "; ".join(parts))


def stage_lines(process: Process, most: int, *, automatic: bool) -> Iterator[Text]:
    busiest = main_device(process)
    device = busiest.device if busiest else "host"
    stages = [stage for stage in process.stages if stage.device == device]
    stages = [stage for stage in stages if automatic or not stage.automatic]
    host_peaks = {s.name: s.peak for s in process.stages if s.device == "host" != device}
    highest = {s.name for s in sorted(stages, key=lambda s: -s.peak)[:most]}
    shown = [stage for stage in stages if stage.name in highest]
    if not shown:
        return
    table = [[f"on {device}", "calls", "peak", "left behind", "host peak" if host_peaks else ""]]
    for stage in shown:
        on_host = size(host_peaks[stage.name]) if stage.name in host_peaks else ""
        figures = [f"{stage.calls:,}", size(stage.peak), size(stage.retained_most), on_host]
        table.append([printable(stage.name), *figures])
    width = min(max(len(name) for name, *_ in table), 40)
    for position, (name, *figures) in enumerate(table):
        cells = name.ljust(width) + "".join(figure.rjust(13) for figure in figures)
        yield row("" if position else "Stages", cells.rstrip())
    if len(stages) > len(shown):
        hidden = sum(stage.device == device for stage in process.stages) - len(shown)
        yield row("", f"and {hidden:,} more; see {'--json' if automatic else '--full'}")


def signed_size(change: int) -> str:
    return f"{'+' if change > 0 else '-'}{size(abs(change))}" if change else "0 B"


def uses_memory(cell: CellRow) -> bool:
    """A cell's very first allocation may be the one that fails."""
    is_refused = cell.exception == "OutOfMemoryError" and ":" in cell.device
    return is_refused or cell.peak > min(cell.begin, cell.end)


def cell_lines(process: Process, most: int) -> Iterator[Text]:
    busiest = main_device(process)
    device = busiest.device if busiest else "host"
    cells = [c for c in process.cells if c.device == device and uses_memory(c)]
    if len(cells) < 2:
        return
    largest = sorted(cells, key=lambda cell: min(cell.begin, cell.end) - cell.peak)[:most]
    yield row("Cells", f"{f'on {device}':10}{'peak':>11}{'left behind':>13}")
    for cell in filter(largest.__contains__, cells):
        figures = f"{size(cell.peak):>11}{signed_size(cell.end - cell.begin):>13}"
        yield row("", f"{short_path(cell.name):10}{figures}  {cell.exception or ''}".rstrip())
