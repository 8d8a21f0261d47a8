"""The report as lines for a terminal: the verdict, then as much detail as is asked for."""

from __future__ import annotations

import signal
from collections.abc import Iterator

from rich.text import Text

from memgauge._core import format_size as size
from memgauge._report import Finding, Process, Report
from memgauge.render import details
from memgauge.render.rows import row
from memgauge.render.text import count, duration, location, printable, source_line

_MOST_LINES = 12
_MOST_STAGES = 24
_MOST_OTHER_FINDINGS = 3
_MOST_PROCESSES = 16
_MOST_NOTICES = 8

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_OUTCOMES = {
    "finished": ("HEALTHY", "bold green"),
    "device_oom": ("OUT OF MEMORY", "bold red"),
    "killed": ("KILLED", "bold red"),
    "failed": ("FAILED", "bold red"),
    "running": ("RUNNING", "bold cyan"),
    "unknown": ("CUT SHORT", "bold yellow"),
}
_ENDINGS = {"device_oom": "ran out of memory", "running": "is running", "unknown": "was cut short"}


def report_lines(
    report: Report, *, full: bool = False, always_lines: bool = False
) -> Iterator[Text]:
    mains = [process for process in report.processes if process.role == "main"]
    working = [process for process in mains if process.devices or process.steps] or mains
    others = report.findings
    verdict = others.pop(0) if others and others[0].severity != "note" else None
    focus = max(working, key=lambda process: _interest(process, verdict), default=None)
    started = focus.started if focus else 0
    if verdict is None:
        yield from _all_clear(report, focus)
    else:
        yield _title(verdict, named=len(working) > 1)
        yield row("Run", _describe_run(report, focus))
        yield from _evidence_lines(verdict, started)
    if focus is not None:
        if len(working) > 1 and (full or verdict is None):
            yield from _process_table(working, focus, _MOST_PROCESSES if full else 4)
        if full:
            yield from _all_figures(report, focus)
        else:
            yield from _main_figures(report, focus, verdict, always_lines=always_lines)
    for finding in others if full else ():
        yield Text()
        yield _title(finding, named=len(working) > 1)
        yield from _evidence_lines(finding, started)
    if not full:
        yield from _mentions(others, named=len(working) > 1)
    for notice in report.notices[:_MOST_NOTICES]:
        yield row("Note", notice)
    if len(report.notices) > _MOST_NOTICES:
        yield row("Note", f"{len(report.notices) - _MOST_NOTICES} more; see --json")


def _interest(process: Process, verdict: Finding | None) -> tuple[bool, bool, bool, int]:
    is_named = verdict is not None and (verdict.pid, verdict.hostname) == (
        process.pid,
        process.hostname,
    )
    peak = process.devices[0].peak_allocated if process.devices else 0
    return is_named, process.outcome == "device_oom", process.outcome == "failed", peak


def _is_snapshot(process: Process | None) -> bool:
    return process is not None and "snapshot" in process.unknown.get("peak_rss", "")


def _all_clear(report: Report, focus: Process | None) -> Iterator[Text]:
    title = ("SNAPSHOT", "bold cyan") if _is_snapshot(focus) else _OUTCOMES[report.outcome]
    if report.stop and report.outcome == "killed":
        title = ("HEALTHY SO FAR", "bold green")
    if report.outcome == "finished" and not (report.complete and focus):
        title = ("FINISHED", "bold")
    yield Text.assemble(title, "  ", printable(_describe_run(report, focus)))
    if report.signal == signal.SIGKILL or report.exit_code == 128 + signal.SIGKILL:
        counted = any(host.oom_kills is not None for host in report.hosts)
        why = "the kernel killed nothing for memory" if counted else "nothing shows what sent it"
        yield row("Cause", f"not known to be memory: {why}")
    if (
        focus
        and focus.open_stages
        and not report.stop
        and report.outcome in ("killed", "unknown", "running")
    ):
        yield row("Last in", focus.open_stages[-1])


def _title(finding: Finding, *, named: bool) -> Text:
    title = finding.kind.replace("_", " ").upper()
    if finding.severity == "error" and finding.kind != "host_limit":
        title = f"OUT OF MEMORY: {title}"
    who = f"{_name(finding)}: " if named and finding.pid is not None else ""
    return Text.assemble((title, _STYLES[finding.severity]), "  ", printable(who + finding.summary))


def _evidence_lines(finding: Finding, started: float) -> Iterator[Text]:
    for evidence in finding.evidence:
        text = "  ".join(filter(None, (evidence.text, location(evidence))))
        yield row(evidence.label, text, source_line(evidence, started))
    yield row("Fix", finding.advice)


def _mentions(findings: list[Finding], *, named: bool) -> Iterator[Text]:
    # Every rank tends to have the same findings.
    firsts = {(each.kind, each.severity): each for each in reversed(findings)}
    shown = [each for each in findings if firsts[each.kind, each.severity] is each]
    for finding in shown[:_MOST_OTHER_FINDINGS]:
        who = f"{_name(finding)}: " if named and finding.pid is not None else ""
        where = f" ({location(finding)})" if finding.file else ""
        yield row("Note" if finding.severity == "note" else "Also", who + finding.summary + where)
    if hidden := len(findings) - len(shown[:_MOST_OTHER_FINDINGS]):
        yield row("", f"and {count(hidden, 'more finding')}")


def _describe_run(report: Report, focus: Process | None) -> str:
    parts = []
    if focus is not None and _is_snapshot(focus):
        events = sum(device.events for device in focus.devices)
        return f"{focus.program}, {count(events, 'allocation')} and frees"
    if focus is not None:
        ending = _ENDINGS.get(report.outcome, report.outcome)
        ending = ending.replace("killed", "was stopped" if report.stop else "was killed")
        steps = f"{count(focus.steps, 'step')} in {duration(focus.seconds)}"
        parts.append(f"{focus.program} {ending}, {steps}")
        if focus.exception and report.outcome == "failed":
            parts.append(focus.exception)
    if report.signal is not None:
        parts.append(_signal_name(report.signal))
    elif report.exit_code and report.outcome != "device_oom":
        parts.append(f"exit code {report.exit_code}")
    if report.virtual:
        parts.append("virtual GPU")
    return "; ".join(parts)


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _name(of: Process | Finding) -> str:
    return f"pid {of.pid}" if of.rank is None else f"rank {of.rank}"


def _process_table(processes: list[Process], focus: Process, most: int) -> Iterator[Text]:
    for process in processes[:most]:
        peaks = [f"{size(d.peak_allocated)} on {d.device}" for d in process.devices[:1]]
        ending = [] if process.outcome == "finished" else [_OUTCOMES[process.outcome][0].lower()]
        parts = [process.program, count(process.steps, "step"), *peaks, *ending]
        yield row(_name(process), ", ".join(parts))
    if len(processes) > most:
        yield row("", f"and {len(processes) - most:,} more; see --json")
    yield row("Showing", _name(focus))


def _main_figures(
    report: Report, focus: Process, verdict: Finding | None, *, always_lines: bool
) -> Iterator[Text]:
    devices = details.devices_of_note(focus)
    main = max(
        devices,
        key=lambda d: (
            bool(verdict and verdict.device == d.device),
            d.device != "cpu",
            d.peak_allocated,
        ),
        default=None,
    )
    on_host = verdict is not None and verdict.device in ("host", "shm", "cpu", "pinned")
    if main is not None:
        yield details.peak_line(main)
        if verdict is None:
            yield from details.place_lines(main.at_peak, focus)
        if always_lines or not on_host:
            yield from details.category_lines(main)
        if verdict is None or always_lines:
            yield from details.line_lines(main, focus, 3, inside=False)
    if verdict is None:
        if main is not None:
            yield from details.trend_lines(main, focus)
        beside = [d for d in devices if d.device not in ("cpu", main and main.device)]
        yield from map(details.peak_line, beside[:7])
    if verdict is None or on_host:
        yield from _host_figures(report, focus)
    if verdict is None:
        yield from details.stage_lines(focus, 4, automatic=False)


def _all_figures(report: Report, focus: Process) -> Iterator[Text]:
    for device in details.devices_of_note(focus):
        yield Text()
        yield details.peak_line(device)
        yield from details.place_lines(device.at_peak, focus)
        yield from details.category_lines(device)
        yield from details.module_lines(device)
        yield from details.line_lines(device, focus, _MOST_LINES, inside=True)
        yield from details.trend_lines(device, focus)
        if device.segments_allocated:
            yield details.cache_line(device)
        if device.breakdown is not None:
            yield details.breakdown_line(device.breakdown, device.peak_reserved or 0)
    if focus.peak_rss is not None:
        yield Text()
    yield from _host_figures(report, focus)
    yield from details.stage_lines(focus, _MOST_STAGES, automatic=True)


def _host_figures(report: Report, focus: Process) -> Iterator[Text]:
    yield from details.host_lines(focus, report.processes)
    for host in [host for host in report.hosts if host.hostname == focus.hostname][:1]:
        yield from details.limit_lines(host, focus.peak_rss or 0)
