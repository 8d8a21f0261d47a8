"""The report as lines for a terminal: the verdict, then as much detail as is asked for."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from memgauge._core import format_size as size
from memgauge._report_data import Finding, Process, ReportData
from memgauge.render import details
from memgauge.render.rows import row
from memgauge.render.summary import Headline, Summary, ending_of, name_of
from memgauge.render.text import count, location, printable, source_line

_MOST_LINES = 12
_MOST_STAGES = 24
_MOST_OTHER_FINDINGS = 3
_MOST_PROCESSES = 16
_MOST_NOTICES = 8

_STYLES = {
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold",
    "good": "bold green",
    "info": "bold cyan",
}


def report_lines(
    report: ReportData, *, full: bool = False, always_lines: bool = False
) -> Iterator[Text]:
    summary = Summary(report)
    working, focus, verdict, others = (
        summary.working,
        summary.focus,
        summary.verdict,
        summary.others,
    )
    yield title_line(summary.headline())
    for label, text in summary.remarks():
        yield row(label, text)
    if verdict is not None:
        yield from evidence_lines(verdict, focus)
    if focus is not None:
        if len(working) > 1 and (full or verdict is None):
            yield from _process_table(working, focus, _MOST_PROCESSES if full else 4)
        if full:
            yield from _all_figures(report, focus)
        else:
            yield from _main_figures(report, focus, verdict, always_lines=always_lines)
    for finding in others if full else ():
        yield Text()
        yield title_line(summary.headline_of(finding))
        yield from evidence_lines(finding, focus)
    if not full:
        yield from _mentions(summary)
    for notice in report.notices[:_MOST_NOTICES]:
        yield row("Note", notice)
    if len(report.notices) > _MOST_NOTICES:
        yield row("Note", f"{len(report.notices) - _MOST_NOTICES} more; see --json")


def title_line(headline: Headline) -> Text:
    return Text.assemble((headline.title, _STYLES[headline.tone]), "  ", printable(headline.text))


def evidence_lines(finding: Finding, process: Process | None) -> Iterator[Text]:
    for evidence in finding.evidence:
        text = "  ".join(filter(None, (evidence.text, location(evidence))))
        yield row(evidence.label, text, source_line(evidence, process))
    yield row("Fix", finding.advice)


def _mentions(summary: Summary) -> Iterator[Text]:
    findings = summary.others
    # Every rank tends to have the same findings.
    firsts = {(each.kind, each.cause, each.severity): each for each in reversed(findings)}
    shown = [each for each in findings if firsts[each.kind, each.cause, each.severity] is each]
    for finding in shown[:_MOST_OTHER_FINDINGS]:
        text = summary.headline_of(finding).text
        where = f" ({location(finding)})" if finding.file else ""
        yield row("Note" if finding.severity == "note" else "Also", text + where)
    if hidden := len(findings) - len(shown[:_MOST_OTHER_FINDINGS]):
        yield row("", f"and {count(hidden, 'more finding')}")


def _process_table(processes: list[Process], focus: Process, most: int) -> Iterator[Text]:
    shown = processes[:most]
    if focus in processes[most:]:
        shown[-1] = focus
    for process in shown:
        peaks = [f"{size(d.peak_allocated)} on {d.device}" for d in process.devices[:1]]
        ending = [] if process.outcome == "finished" else [ending_of(process)]
        parts = [process.program, count(process.steps, "step"), *peaks, *ending]
        yield row(name_of(process), ", ".join(parts))
    if len(processes) > most:
        yield row("", f"and {len(processes) - most:,} more; see --json")
    yield row("Showing", name_of(focus))


def _main_figures(
    report: ReportData, focus: Process, verdict: Finding | None, *, always_lines: bool
) -> Iterator[Text]:
    devices = details.devices_of_note(focus)
    main = details.main_device(focus, verdict)
    on_host = verdict is not None and verdict.device in ("host", "shm", "cpu", "pinned")
    if main is not None:
        yield details.peak_line(main)
        if verdict is None:
            yield from details.place_lines(main.at_peak, focus)
        if always_lines or not on_host:
            died_here = verdict is not None and verdict.severity == "error"
            yield from details.category_lines(main, at_failure=died_here)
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
        yield from details.cell_lines(focus, 5)


def _all_figures(report: ReportData, focus: Process) -> Iterator[Text]:
    for device in details.devices_of_note(focus):
        yield Text()
        yield details.peak_line(device)
        yield from details.place_lines(device.at_peak, focus)
        yield from details.category_lines(device)
        if device.at_failure is not None:
            yield from details.category_lines(device, at_failure=True)
        yield from details.tensor_lines(device)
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
    yield from details.cell_lines(focus, _MOST_STAGES)


def _host_figures(report: ReportData, focus: Process) -> Iterator[Text]:
    yield from details.host_lines(focus, report.processes)
    for host in [host for host in report.hosts if host.hostname == focus.hostname][:1]:
        yield from details.limit_lines(host, focus.peak_rss or 0)
