"""The report as lines for a terminal."""

from __future__ import annotations

import signal
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from memgauge._core import format_size as size
from memgauge._report import Breakdown, Device, Host, Place, Process, Report
from memgauge.render.text import count, duration, location, printable, source_line

_LABEL_WIDTH = 10
_MOST_LINES = 5
_MOST_STAGES = 12
_MOST_PROCESSES = 16
_MOST_NOTICES = 8
# CPU tensors beside a GPU are worth a mention from here up.
_SMALLEST_CPU_PEAK = 1 << 20

_OUTCOMES = {
    "finished": ("FINISHED", "bold green"),
    "device_oom": ("OUT OF MEMORY", "bold red"),
    "killed": ("KILLED", "bold red"),
    "failed": ("FAILED", "bold red"),
    "running": ("RUNNING", "bold cyan"),
    "unknown": ("CUT SHORT", "bold yellow"),
}


def row(label: str, text: str, code: str = "") -> Text:
    """Source code may be cut to fit a terminal, so it goes last and apart."""
    line = Text.assemble((printable(label).ljust(_LABEL_WIDTH - 1) + " ", "bold"), printable(text))
    if code:
        line.append("  " + printable(code), style="dim")
        line.no_wrap, line.overflow = True, "ellipsis"
    return line


def print_lines(lines: Iterable[Text], *, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    for line in lines:
        if line.no_wrap and console.is_terminal:
            line.truncate(console.width, overflow="ellipsis")
        console.print(line, soft_wrap=True)


def report_lines(report: Report) -> Iterator[Text]:
    mains = [process for process in report.processes if process.role == "main"]
    working = [process for process in mains if process.devices or process.steps] or mains
    focus = max(working, key=_interest, default=None)
    yield _headline(report, focus)
    if focus is not None:
        if len(working) > 1:
            yield from _process_table(working, focus)
        yield from _process_lines(focus, report.outcome)
        yield from _host_lines(focus, report.processes)
        for host in [host for host in report.hosts if host.hostname == focus.hostname][:1]:
            yield from _limit_lines(host, len(report.processes) > 1)
        yield from _stage_lines(focus)
    for notice in report.notices[:_MOST_NOTICES]:
        yield row("Note", notice)
    if len(report.notices) > _MOST_NOTICES:
        yield row("Note", f"{len(report.notices) - _MOST_NOTICES} more; see --json")


def _interest(process: Process) -> tuple[bool, bool, int]:
    peak = process.devices[0].peak_allocated if process.devices else 0
    return process.outcome == "device_oom", process.outcome == "failed", peak


def _headline(report: Report, focus: Process | None) -> Text:
    parts = []
    if focus is not None:
        parts.append(f"{focus.program}, {count(focus.steps, 'step')} in {duration(focus.seconds)}")
        if focus.exception and report.outcome == "failed":
            parts.append(focus.exception)
    if report.signal is not None:
        parts.append(_signal_name(report.signal))
    elif report.exit_code and report.outcome != "device_oom":
        parts.append(f"exit code {report.exit_code}")
    elif report.outcome == "unknown":
        parts.append("the recording has no ending")
    if report.virtual:
        parts.append("virtual GPU")
    return Text.assemble(_OUTCOMES[report.outcome], "  ", printable("; ".join(parts)))


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _process_name(process: Process) -> str:
    return f"pid {process.pid}" if process.rank is None else f"rank {process.rank}"


def _process_table(processes: list[Process], focus: Process) -> Iterator[Text]:
    for process in processes[:_MOST_PROCESSES]:
        peaks = [f"{size(d.peak_allocated)} on {d.device}" for d in process.devices[:1]]
        ending = [] if process.outcome == "finished" else [_OUTCOMES[process.outcome][0].lower()]
        parts = [process.program, count(process.steps, "step"), *peaks, *ending]
        yield row(_process_name(process), ", ".join(parts))
    if len(processes) > _MOST_PROCESSES:
        yield row("", f"and {len(processes) - _MOST_PROCESSES:,} more; see --json")
    yield row("Showing", _process_name(focus))


def _process_lines(process: Process, outcome: str) -> Iterator[Text]:
    if outcome in ("killed", "unknown", "running") and process.open_stages:
        yield row("Last in", process.open_stages[-1])
    for position, device in enumerate(process.devices):
        beside_gpu = device.device == "cpu" and position > 0
        if beside_gpu and device.peak_allocated < _SMALLEST_CPU_PEAK and not device.ooms:
            continue
        yield from _peak_lines(device, process)
        if not beside_gpu:
            yield from _holder_lines(device, process)
        yield from _trouble_lines(device, process)
        if device.breakdown is not None:
            yield _breakdown_line(device.breakdown, device.peak_reserved or 0)


def _describe_place(place: Place, process: Process) -> str:
    parts = [
        f"at {where}" if (where := location(place)) else "",
        f"in {place.stage}" if place.stage else "",
        "without gradients" if place.without_gradients and place.stage else "",
        f"after {count(place.step, 'step')}" if process.steps else "",
    ]
    return ", ".join(filter(None, parts))


def _peak_lines(device: Device, process: Process) -> Iterator[Text]:
    text = f"peak {size(device.peak_allocated)} " + (
        "in tensors" if device.device == "cpu" else "allocated"
    )
    if device.peak_reserved is not None:
        text += f", {size(device.peak_reserved)} reserved"
    if device.capacity is not None:
        text += f", of {size(device.capacity)}"
    if device.source == "counters":
        text += " (from counters)"
    if "allocated" in device.estimates:
        text += " (of those made since memgauge was imported)"
    yield row(device.device, text)
    if device.at_peak.file is not None:
        yield row("", _describe_place(device.at_peak, process))


def _holder_lines(device: Device, process: Process) -> Iterator[Text]:
    lines = device.at_peak.lines
    shown = lines if len(lines) <= _MOST_LINES + 1 else lines[:_MOST_LINES]
    places = [location(line) or "allocated before memgauge, or outside Python" for line in shown]
    width = max((len(p) for p, line in zip(places, shown, strict=True) if line.file), default=0)
    for place, line in zip(places, shown, strict=True):
        code = source_line(line, process.started)
        yield row("", f"{size(line.bytes):>9}  {place.ljust(width if code else 0)}", code)
        # One call such as `trainer.train()` says little by itself.
        if sum(inner.bytes for inner in line.inside) > device.peak_allocated / 2:
            for inner in line.inside[:_MOST_LINES]:
                yield row("", f"{size(inner.bytes):>13}  {location(inner)} in {inner.function}")
    if rest := lines[len(shown) :]:
        yield row("", f"{size(sum(line.bytes for line in rest)):>9}  {len(rest):,} other lines")


def _trouble_lines(device: Device, process: Process) -> Iterator[Text]:
    request = device.last_oom
    if request is None:
        return
    fatal = process.outcome == ("failed" if device.device == "cpu" else "device_oom")
    fatal &= request.step == process.steps
    if fatal:
        yield row("Failed", f"{size(request.bytes)} {_describe_place(request, process)}")
        if code := source_line(request, process.started):
            yield row("", "", code)
        free = "" if request.device_free is None else f", {size(request.device_free)} free"
        cached = size(max(request.reserved - request.allocated, 0))
        yield row("", f"with {size(request.allocated)} in use, {cached} cached{free}")
    if caught := device.ooms - fatal:
        last = (
            ""
            if fatal
            else f"; the last for {size(request.bytes)} {_describe_place(request, process)}"
        )
        yield row("Caught", f"{count(caught, 'out-of-memory error')} on {device.device}{last}")


def _breakdown_line(parts: Breakdown, peak_reserved: int) -> Text:
    terms = {"tensors": parts.tensors, "cache": parts.cache}
    if parts.context is None or parts.other_processes is None:
        terms["context, libraries and other processes"] = parts.outside
    else:
        terms |= {"context and libraries": parts.context, "other processes": parts.other_processes}
    listed = " + ".join(f"{size(n)} {name}" for name, n in terms.items() if n)
    shared = " (shared with the host)" if parts.unified else ""
    terms_and_free = " + ".join(filter(None, (listed, f"{size(parts.free)} free")))
    missed = (
        " (no reading met the peak)" if parts.tensors + parts.cache < 0.9 * peak_reserved else ""
    )
    return row("Driver", f"{terms_and_free} = {size(parts.total)}{shared}{missed}")


def _limit_lines(host: Host, several_processes: bool) -> Iterator[Text]:
    parts = []
    if several_processes and host.peak_pss:
        parts.append(f"all processes about {size(host.peak_pss)}")
    if host.cgroup_limit and host.peak_cgroup is not None:
        parts.append(f"cgroup about {size(host.peak_cgroup)} of {size(host.cgroup_limit)}")
    if host.shm_capacity and host.peak_shm and host.peak_shm > host.shm_capacity / 10:
        parts.append(f"/dev/shm about {size(host.peak_shm)} of {size(host.shm_capacity)}")
    if host.oom_kills:
        parts.append(f"{count(host.oom_kills, 'kill')} by the kernel for lack of memory")
    if parts:
        yield row("", "; ".join(parts))


def _host_lines(focus: Process, processes: list[Process]) -> Iterator[Text]:
    if focus.peak_rss is None:
        yield row("Host", f"unknown: {focus.unknown.get('peak_rss', '')}")
        return
    text = f"peak {size(focus.peak_rss)} resident"
    workers = [p.peak_rss or 0 for p in processes if p.role == "worker" and p.devices]
    if workers:
        text += f"; {count(len(workers), 'worker')} over the run, the largest {size(max(workers))}"
    yield row("Host", text)


def _stage_lines(process: Process) -> Iterator[Text]:
    busiest = max(
        process.devices, key=lambda d: (d.device != "cpu", d.peak_allocated), default=None
    )
    device = busiest.device if busiest else "host"
    stages = [stage for stage in process.stages if stage.device == device]
    host_peaks = {s.name: s.peak for s in process.stages if s.device == "host" != device}
    highest = {s.name for s in sorted(stages, key=lambda s: -s.peak)[:_MOST_STAGES]}
    shown = [stage for stage in stages if stage.name in highest]
    if not shown:
        return
    table = [[f"on {device}", "calls", "peak", "most kept", "host peak" if host_peaks else ""]]
    for stage in shown:
        on_host = size(host_peaks[stage.name]) if stage.name in host_peaks else ""
        figures = [f"{stage.calls:,}", size(stage.peak), size(stage.retained_most), on_host]
        table.append([printable(stage.name), *figures])
    width = min(max(len(name) for name, *_ in table), 40)
    for position, (name, *figures) in enumerate(table):
        cells = name.ljust(width) + "".join(figure.rjust(11) for figure in figures)
        yield row("" if position else "Stages", cells.rstrip())
    if len(stages) > len(shown):
        yield row("", f"and {len(stages) - len(shown):,} with lower peaks; see --json")
