"""Runs the trials that the planner asks for, and tells it their results."""

from __future__ import annotations

import dataclasses
import re
import textwrap

import click

from memgauge import Report, _core, remedies
from memgauge._core import Remedy, Run
from memgauge.cli.dry_run import DryRun
from memgauge.cli.lanes import Lanes, Request
from memgauge.cli.trials import NO_LIMIT, Trial, Variation
from memgauge.remedies import Change, NotOffered, Program, Survey
from memgauge.render.statements import may_hold_secret
from memgauge.render.text import printable

ChangeSet = dict[Remedy, int]
Key = tuple[tuple[Remedy, int], ...]
_MOST_RESTARTS = 2
_LONGEST_MESSAGE = 160


def key_of(changes: ChangeSet) -> Key:
    return tuple(changes.items())


def fit_of(trial: Trial) -> Report:
    was_refused = any(kind != "run" for kind, *_ in trial.withheld)
    return Report(_core.with_fit(trial.report, None, None, was_refused))


class NoAnswer(Exception):
    """The unchanged program could not be measured."""

    def __init__(self, reason: str, trial: Trial | None) -> None:
        super().__init__(reason)
        self.log = b"" if trial is None else trial.end_of_log()


@dataclasses.dataclass
class Findings:
    """What is known so far."""

    job: _core.Job
    planner: _core.Planner
    offers: remedies.Offers
    not_offered: dict[Remedy, NotOffered]
    # By `key_of`.
    failures: dict[Key, str] = dataclasses.field(default_factory=dict)
    surveys: dict[Key, Survey] = dataclasses.field(default_factory=dict)
    # Of each full run: whether `fit` would be sure of its answer.
    certain: dict[Key, bool] = dataclasses.field(default_factory=dict)
    # The plan whose full run gave no answer, and why. Any other would probably do the same.
    broken_plan: tuple[ChangeSet, str] | None = None

    def changes_in(self, changes: ChangeSet) -> list[Change]:
        return [self.offers[remedy][amount] for remedy, amount in changes.items()]


class Search:
    """`findings` can be read at any time, also after an interruption."""

    def __init__(
        self, dry_run: DryRun, baseline: Trial, lanes: Lanes, unwanted: tuple[str, ...]
    ) -> None:
        self._unwanted = unwanted
        self._dry_run = dry_run
        self._baseline = self._unlimited = baseline
        self._lanes = lanes
        self._length = _core.trial_length(baseline.report)
        self._forks_work: bool | None = None
        self.findings: Findings | None = None

    def run(self) -> None:
        if not _core.had_room_enough(self._baseline.report):
            self._measure_need()
        for restarts_left in range(_MOST_RESTARTS, -1, -1):
            self.findings = self._begin()
            longer = self._try_changes(self.findings, may_restart=restarts_left > 0)
            if longer is None:
                return
            _say(
                f"a later peak shows in step {longer.steps - 1:,}; trying again with longer trials"
            )
            self._length = longer
            while self._lanes.running():
                self._lanes.next_result()
            self._measure_need()

    def _begin(self) -> Findings:
        job = _core.describe_job(self._baseline.report, self._unlimited.report)
        survey = Survey(self._unlimited.folder, self._baseline.folder)
        program = Program(survey, job.peak.causes, self._dry_run.setup.world_size or 1)
        offers, not_offered = remedies.find_offers(program, self._unwanted)
        planner = _core.Planner(job, {remedy: list(each) for remedy, each in offers.items()})
        return Findings(job, planner, offers, not_offered)

    def _measure_need(self) -> None:
        _say("measuring how much it needs")
        self._start("unchanged", self._request([], Run.unlimited))
        _, trial, obstacle = self._next_result()
        if trial is None or obstacle:
            raise NoAnswer(f"without a memory limit, {obstacle}", trial)
        if fit_of(trial)["fit"]["fits"] is False:
            raise NoAnswer("it runs out of memory even on a GPU of 1 TiB", trial)
        self._unlimited = trial

    def _request(self, changes: list[Change], run: Run) -> Request:
        dry_run, is_full = self._dry_run, run == Run.full
        world_size = max((each.world_size or 0 for each in changes), default=0) or None
        variation = Variation(
            files=remedies.edited_files(changes),
            variables={name: value for each in changes for name, value in each.variables.items()},
            seconds=None if is_full or dry_run.setup.seconds else self._length.seconds,
            # The last trial is as `fit` would run it, and GPUs are counted at a process's start.
            may_fork=not is_full and world_size is None and self._forks_work is not False,
            surveys=not is_full,
            world_size=world_size,
        )
        return Request(
            [*dry_run.arguments, *(word for each in changes for word in each.arguments)],
            NO_LIMIT if run == Run.unlimited else dry_run.capacity,
            dry_run.steps if is_full else min(self._length.steps, dry_run.steps or 1 << 60),
            variation,
        )

    def _start(self, label: object, request: Request) -> None:
        self._lanes.start((label, request, False), request)

    def _next_result(self) -> tuple[object, Trial | None, str]:
        """With why it cannot be used, if so. Forks are doubted until one has given an answer."""
        while True:
            (label, request, is_retry), trial = self._lanes.next_result()
            if isinstance(trial, str):
                return label, None, trial
            obstacle = _core.obstacle_to_comparing(
                trial.report, self._unlimited.report, self._length
            )
            if not obstacle and (trial.was_forked or is_retry) and self._forks_work is None:
                self._forks_work = trial.was_forked
            if not (obstacle and trial.was_forked and not self._forks_work):
                return label, trial, obstacle and (_exception_in(trial) or obstacle)
            unforked = dataclasses.replace(request.variation, may_fork=False)
            self._lanes.start((label, request, True), request._replace(variation=unforked))

    def _fill_lanes(self, findings: Findings) -> bool:
        """False once the planner has no more trials."""
        while wanted := findings.planner.next(len(self._lanes)):
            running = [label for label, *_ in self._lanes.running()]
            planned = next((each for each in wanted if each not in running), None)
            if planned is None or len(running) == len(self._lanes):
                return True
            try:
                self._start(
                    planned, self._request(findings.changes_in(planned.changes), planned.run)
                )
            except NotOffered as reason:
                _record(findings, planned, None, str(reason))
        return False

    def _try_changes(self, findings: Findings, *, may_restart: bool) -> _core.TrialLength | None:
        """Returns a new length if the trials have been too short to see a peak."""
        while self._fill_lanes(findings):
            planned, trial, obstacle = self._next_result()
            assert isinstance(planned, _core.PlannedTrial)
            if trial is None or obstacle:
                _record(findings, planned, None, obstacle)
                if planned.run == Run.full:
                    findings.broken_plan = planned.changes, obstacle
                    return None
                continue
            if planned.run == Run.unlimited:
                survey = findings.surveys[key_of(planned.changes)] = Survey(trial.folder)
                flaws = (each.flaw(survey) for each in findings.changes_in(planned.changes))
                if flaw := next(filter(None, flaws), None):
                    _record(findings, planned, None, flaw)
                    continue
            if planned.run == Run.full:
                findings.certain[key_of(planned.changes)] = fit_of(trial)["fit"]["certain"]
            peak = _core.peak_if_fitting(trial.report, findings.job)
            _record(findings, planned, peak, "")
            if peak is None and planned.run == Run.full and may_restart and not findings.job.leaks:
                length = _core.trial_length(trial.report)
                if length.steps > self._length.steps:
                    return length
        return None


def _exception_in(trial: Trial) -> str | None:
    if Report(trial.report)["outcome"] != "failed":
        return None
    lines = re.findall(r"\b\w*(?:Error|Exception)\b.*", trial.end_of_log().decode(errors="replace"))
    if not lines or may_hold_secret(lines[-1]):
        return None
    return f"the program failed with {textwrap.shorten(lines[-1], _LONGEST_MESSAGE)}"


def _say(text: str) -> None:
    click.echo(f"memgauge: {printable(text)}", err=True)


def _record(
    findings: Findings, planned: _core.PlannedTrial, peak: _core.PeakContents | None, obstacle: str
) -> None:
    findings.planner.record(planned, peak)
    if peak is None and planned.run == Run.unlimited:
        findings.failures[key_of(planned.changes)] = obstacle or "the job still leaks"
    if obstacle:
        outcome = f"no answer, as {obstacle}"
    elif peak is not None and planned.run == Run.unlimited:
        outcome = f"needs {_core.format_size(peak.reserved)}"
    else:
        outcome = "does not fit" if peak is None else "fits"
    what = " + ".join(each.summary for each in findings.changes_in(planned.changes))
    _say(f"{what}{', full run' if planned.run == Run.full else ''}: {outcome}")
