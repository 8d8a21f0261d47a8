"""The report's JSON as objects. docs/report.md describes each field."""

from __future__ import annotations

from memgauge import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from typing_extensions import Self


class Part:
    """A JSON object. Its keys are attributes; indexing gives the plain JSON value."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    if not TYPE_CHECKING:  # Keeps type checkers to the declared fields.

        def __getattr__(self, key):
            if key.startswith("_") or key not in self._fields:
                raise AttributeError(f"{type(self).__name__} has no field {key!r}")
            value, kind = self._fields[key], _PART_TYPES.get(key)
            if kind is None or not isinstance(value, (dict, list)):
                return value
            return [kind(item) for item in value] if isinstance(value, list) else kind(value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._fields!r})"

    def to_dict(self) -> dict[str, Any]:
        import copy

        return copy.deepcopy(self._fields)


class Located(Part):
    """Something with a line of source code, if that is known."""

    file: str | None
    line: int | None
    function: str | None


class LibraryLine(Located):
    """A line in an installed package that allocated for one of the user's."""

    bytes: int


class Line(Located):
    """A line, with its bytes at the peak."""

    bytes: int
    in_backward: int
    workspaces: int
    inside: list[LibraryLine]


class Module(Part):
    """A module, with its bytes at the peak."""

    name: str | None
    bytes: int


class Tensors(Located):
    """Tensors that are alike, in one layer or in several."""

    shape: list[int] | None
    dtype: str | None
    count: int | None
    bytes: int
    category: str | None
    operator: str | None
    module: str | None
    holder: str | None
    read_again: bool | None


class Place(Located):
    """A point in the program and in the run."""

    stage: str | None
    step: int
    seconds: float
    without_gradients: bool


class Peak(Place):
    """Where a device reached its peak or ran out, and what was live then."""

    categories: dict[str, int] | None
    workspaces: int
    buffers: int
    data: int
    from_this_pass: int | None
    from_earlier: int | None
    never_read: int | None
    modules: list[Module]
    lines: list[Line]
    tensors: list[Tensors]
    unknown: dict[str, str]


class FailedRequest(Place):
    """An allocation that failed, with the state of the device at that moment."""

    bytes: int
    allocated: int
    reserved: int
    device_free: int | None
    largest_hole: int | None
    outside: int | None
    context: int | None
    other_processes: int | None


class Breakdown(Part):
    """The fullest that the driver saw a device."""

    total: int
    tensors: int
    cache: int
    outside: int
    context: int | None
    other_processes: int | None
    free: int
    step: int
    unified: bool
    unknown: dict[str, str]


class TrendPoint(Part):
    """The lowest and highest level in one stretch of the run."""

    seconds: float
    step: int
    allocated: int
    peak: int


class Host(Part):
    """The job's share of one machine."""

    hostname: str
    pss: int | None
    shm: int | None
    cgroup: int | None
    peak_pss: int | None
    peak_shm: int | None
    shm_capacity: int | None
    peak_cgroup: int | None
    cgroup_limit: int | None
    peak_memory: int | None
    memory_capacity: int | None
    oom_kills: int | None
    unknown: dict[str, str]


class Device(Part):
    """One GPU of a process, or its CPU tensors."""

    device: str
    name: str | None
    source: str
    capacity: int | None
    room: int | None
    events: int
    allocated: int
    reserved: int | None
    peak_allocated: int
    peak_reserved: int | None
    ooms: int
    retries: int
    cache_releases: int
    segments_allocated: int
    device_free: int | None
    after_steps: dict[str, int] | None
    trend: list[TrendPoint]
    last_oom: FailedRequest | None
    allocator_settings: str | None
    memory_fraction: float | None
    at_peak: Peak
    at_failure: Peak | None
    breakdown: Breakdown | None
    unknown: dict[str, str]
    estimates: dict[str, str]


class StageRow(Part):
    """One stage on one device, over all its calls."""

    name: str
    device: str
    automatic: bool
    calls: int
    peak: int
    peak_reserved: int | None
    begin: int
    end: int
    retained: int
    retained_total: int
    retained_most: int


class CellRow(Part):
    """One run of a notebook's cell, on one device."""

    name: str
    device: str
    begin: int
    end: int
    peak: int
    exception: str | None


class Process(Part):
    """One recorded process."""

    pid: int
    parent_pid: int
    hostname: str
    program: str
    rank: int | None
    role: str
    attempt: int
    attempts: int
    workers: int
    is_snapshot: bool
    outcome: str
    exit_code: int | None
    exception: str | None
    started: float
    seconds: float
    steps: int
    seconds_per_step: float | None
    rss: int | None
    peak_rss: int | None
    skipped_host: int
    peak_unshared: int | None
    malloc_free: int | None
    pinned: dict[str, int] | None
    lost_events: int
    dropped_events: int
    devices: list[Device]
    stages: list[StageRow]
    open_stages: list[str]
    cells: list[CellRow]
    cell_sources: dict[str, dict[str, str]]
    unknown: dict[str, str]


class Evidence(Located):
    """One line of the reasons for a finding."""

    label: str
    text: str


class Finding(Located):
    """Something that is wrong or worth knowing, with one fix."""

    kind: str
    cause: str | None
    severity: str
    summary: str
    advice: str
    hostname: str
    pid: int | None
    rank: int | None
    device: str
    holder: str | None
    bytes_at_stake: int | None
    bytes_per_step: int | None
    per_iteration: bool
    fail_step: int | None
    predicted_fail_step: int | None
    seconds_left: float | None
    replay: str
    cured_by: str | None
    evidence: list[Evidence]


class FirstFailure(Located):
    """The rank whose failure the others followed."""

    hostname: str
    pid: int
    rank: int
    attempt: int
    step: int
    cause: str


class Stop(Located):
    """Why `fit` ended the program."""

    reason: str
    detail: str


class Caveat(Located):
    """A way in which the virtual GPU's figures may differ from a real one's."""

    kind: str
    errs: str
    summary: str
    size: int | None
    matters: bool


class ReportData(Part):
    """A report's figures, which is all that `render` needs of it."""

    schema: int
    virtual: bool
    complete: bool
    outcome: str
    exit_code: int | None
    signal: int | None
    processes: list[Process]
    focus: int | None
    unlisted_processes: int
    first_failure: FirstFailure | None
    hosts: list[Host]
    findings: list[Finding]
    stop: Stop | None
    caveats: list[Caveat]
    notices: list[str]

    def __init__(self, native: _core.Report) -> None:
        import json

        self._loaded: _core.Report | None = native
        self._json = native.to_json()
        super().__init__(json.loads(self._json))

    @property
    def _native(self) -> _core.Report:
        if self._loaded is None:
            raise _core.Error("a pickled report has only its figures and text; use memgauge.load")
        return self._loaded

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_loaded": None}

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy shares the core's report, which never changes."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, _memo: object) -> Self:
        twin = self.__copy__()
        twin._fields = self.to_dict()
        return twin

    def to_json(self) -> str:
        return self._json

    def over_budget(self, budget: float | str) -> list[str]:
        """A sentence for each device whose peak reserved bytes exceed `budget`."""
        size = _core.parse_budget(budget) if isinstance(budget, str) else int(budget)
        return self._native.breaches(size, []).excesses

    def findings_matching(self, kind: str) -> list[str]:
        """A sentence for each finding of this kind, or of this severity or worse."""
        return self._native.breaches(None, [kind]).findings


_PART_TYPES: dict[str, type[Part]] = {
    "processes": Process,
    "devices": Device,
    "stages": StageRow,
    "cells": CellRow,
    "at_peak": Peak,
    "at_failure": Peak,
    "lines": Line,
    "tensors": Tensors,
    "inside": LibraryLine,
    "modules": Module,
    "findings": Finding,
    "stop": Stop,
    "caveats": Caveat,
    "first_failure": FirstFailure,
    "evidence": Evidence,
    "breakdown": Breakdown,
    "hosts": Host,
    "trend": TrendPoint,
    "last_oom": FailedRequest,
}
