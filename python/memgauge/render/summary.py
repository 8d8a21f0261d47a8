"""What every view says first: the verdict, and whom it is about."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from typing import NamedTuple

from memgauge._report_data import Finding, Process, ReportData
from memgauge.render.text import count, duration, location

_SIGKILL = 9  # Windows has no name for it.
_OUTCOMES = {
    "finished": ("HEALTHY", "good"),
    "device_oom": ("OUT OF MEMORY", "error"),
    "killed": ("KILLED", "error"),
    "failed": ("FAILED", "error"),
    "running": ("RUNNING", "info"),
    "unknown": ("CUT SHORT", "warning"),
}
_ENDINGS = {
    "device_oom": "ran out of memory",
    "running": "is running",
    "unknown": "ended without a trace, as when it is killed",
}


class Headline(NamedTuple):
    """A report's first line."""

    title: str
    tone: str
    text: str


def name_of(of: Process | Finding) -> str:
    return f"pid {of.pid}" if of.rank is None else f"rank {of.rank}"


def ending_of(process: Process) -> str:
    return "finished" if process.outcome == "finished" else _OUTCOMES[process.outcome][0].lower()


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


class Summary:
    """Picks the process and the finding that a view is about."""

    def __init__(self, report: ReportData) -> None:
        self.report = report
        self.processes = report.processes
        mains = [process for process in self.processes if process.role == "main"]
        working = [each for each in mains if each["devices"] or each.steps] or mains
        self.working = [each for each in working if each.attempt == each.attempts] or working
        self.focus = None if report.focus is None else self.processes[report.focus]
        self.others = report.findings
        has_verdict = self.others and self.others[0].severity != "note"
        self.verdict = self.others.pop(0) if has_verdict else None

    def headline(self) -> Headline:
        report, focus = self.report, self.focus
        if self.verdict is not None:
            found = self.headline_of(self.verdict)
            if report.outcome == "failed" and self.verdict.severity != "error":
                return Headline(f"FAILED; ALSO {found.title}", "error", found.text)
            return found
        title = ("SNAPSHOT", "info") if focus and focus.is_snapshot else _OUTCOMES[report.outcome]
        if report.stop and report.outcome == "killed":
            title = ("HEALTHY SO FAR", "good")
        if report.outcome == "finished" and not (report.complete and focus):
            title = ("FINISHED", "note")
        if title[1] == "good" and any(self.doubts()):
            title = ("STOPPED" if report.stop else "FINISHED", "note")
        if report.outcome == "unknown" and focus and "outcome" in focus.unknown:
            title = ("INCOMPLETE", "warning")
        return Headline(*title, self.describe_run())

    def doubts(self) -> Iterator[str]:
        """Why a run without a warning may still not be healthy."""
        for finding in self.others:
            if finding.kind == "growing" and finding.predicted_fail_step is not None:
                yield "memory was still growing at the end; a longer run will show if it is a leak"
                break
        unknown = self.focus.unknown if self.focus else {}
        yield from (unknown[key] for key in ("host_leak", "cpu_tensors") if key in unknown)
        caveats = (each for each in self.report.caveats if each.errs == "low" or each.file)
        if caveat := next((each for each in caveats if each.size is None or each.file), None):
            where = f" ({location(caveat)})" if caveat.file else ""
            yield f"on a real GPU it may differ: {caveat.summary}{where}"
        elif self.report._fields.get("fit", {}).get("certain") is False:
            yield "on a real GPU it may run out of memory"

    def headline_of(self, finding: Finding) -> Headline:
        title = (finding.cause or finding.kind).replace("_", " ").upper()
        if finding.severity == "error" and finding.kind != "host_limit":
            title = f"OUT OF MEMORY: {title}"
        who = f"{name_of(finding)}: " if len(self.working) > 1 and finding.pid is not None else ""
        return Headline(title, finding.severity, who + finding.summary)

    def remarks(self) -> Iterator[tuple[str, str]]:
        """What the headline leaves unsaid about the run, with labels."""
        report, focus = self.report, self.focus
        if self.verdict is not None:
            yield "Run", self.describe_run()
        if first := report.first_failure:
            where = f" at {location(first)}" if first.file else ""
            when = f"after {count(first.step, 'step')}"
            if any(each.attempts > 1 for each in self.working):
                when += f" of attempt {first.attempt:,}"
            yield (
                "First",
                f"rank {first.rank} on {first.hostname} failed {when}: {first.cause}{where}",
            )
        if restarts := max((each.attempts for each in self.working), default=1) - 1:
            yield "Restarts", f"{restarts:,}"
        if self.verdict is not None:
            return
        if report.outcome == "finished" or report.stop:
            yield from (("Not sure", doubt) for doubt in self.doubts())
        if report.signal == _SIGKILL or report.exit_code == 128 + _SIGKILL:
            counted = any(host.oom_kills is not None for host in report.hosts)
            why = (
                "Linux's out-of-memory killer did not send this SIGKILL"
                if counted
                else "nothing shows what sent this SIGKILL"
            )
            yield "Cause", why
        is_unfinished = report.outcome in ("killed", "unknown", "running") and not report.stop
        if focus and focus.open_stages and is_unfinished:
            yield "Stage", f"it was last seen in {focus.open_stages[-1]}"

    def describe_run(self) -> str:
        report, focus = self.report, self.focus
        parts = []
        if focus is not None and focus.is_snapshot:
            events = sum(each.events for each in focus.devices if "history" not in each.unknown)
            if not events:
                return f"{focus.program}, which has no history"
            counted = "1 allocation or free" if events == 1 else f"{events:,} allocations and frees"
            return f"{focus.program}, {counted}"
        if focus is not None:
            outcome = report.outcome if focus.attempt == focus.attempts else focus.outcome
            ending = _ENDINGS.get(outcome, outcome)
            ending = ending.replace("killed", "was stopped" if report.stop else "was killed")
            steps = f"{count(focus.steps, 'step')} in {duration(focus.seconds)}"
            if "outcome" not in focus.unknown:
                parts.append(f"{focus.program} {ending}, {steps}")
            elif outcome == "unknown":
                parts.append(f"the recording of {focus.program} ends after {steps}")
            else:
                parts.append(f"{focus.program} {ending}; its recording ends after {steps}")
            if focus.exception and report.outcome == "failed":
                parts.append(focus.exception)
        if report.signal is not None:
            parts.append(_signal_name(report.signal))
        elif report.exit_code and report.outcome != "device_oom":
            parts.append(f"exit code {report.exit_code}")
        if report.virtual:
            parts.append("virtual GPU")
        return "; ".join(parts) or "nothing was recorded"
