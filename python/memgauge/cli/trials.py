"""Runs of the user's program on the virtual GPU, for `fit` and `shrink`."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from collections.abc import Mapping, Sequence

import click

from memgauge import _core, _recording
from memgauge.cli import guard, program, virtual
from memgauge.cli.forks import ForkServer
from memgauge_startup import launchers

NO_LIMIT = 1 << 40
IMPORTS_VARIABLE = "MEMGAUGE_FIT_IMPORTS"
_CAPACITY_VARIABLES = ("MEMGAUGE_VIRTUAL_TOTAL", "MEMGAUGE_VIRTUAL_CONTEXT")
_MOST_GPUS = 16
_DEFAULT_SECONDS = 60
_SECONDS_TO_BEGIN = 900
_SECONDS_BETWEEN_PROGRESS = 20
_LOG_LINES_SHOWN = 15


class Interrupted(Exception):
    """The user stopped a trial with a signal."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


@dataclasses.dataclass
class Setup:
    """What `fit`'s options and the launcher say about the machine and the job."""

    gpu: str
    # These are None where the user has not said.
    count: int | None
    seconds: float | None
    world_size: int | None
    ranks_per_node: int
    rank: int
    allowed_hosts: Sequence[str]
    download_weights: bool


@dataclasses.dataclass(frozen=True)
class Variation:
    """How a trial of `shrink` differs from the program, beside its arguments."""

    files: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    variables: Mapping[str, str] = dataclasses.field(default_factory=dict)
    seconds: float | None = None
    may_fork: bool = True
    surveys: bool = True
    # In place of the user's.
    world_size: int | None = None


_UNCHANGED = Variation()


@dataclasses.dataclass
class Trial:
    """The result of one run of the program on the virtual GPU."""

    arguments: list[str]
    folder: str
    log: str
    seconds: float
    report: _core.Report
    withheld: guard.Withheld
    was_forked: bool

    def end_of_log(self) -> bytes:
        with open(self.log, "rb") as log:
            log.seek(max(os.path.getsize(self.log) - 8192, 0))
            return b"".join(log.readlines()[-_LOG_LINES_SHOWN:])


class _Progress:
    """Says now and then how far a trial is."""

    def __init__(self, folder: str, *, is_shown: bool) -> None:
        self._folder = folder
        self._due = _SECONDS_BETWEEN_PROGRESS if is_shown else float("inf")
        self._has_begun = False

    def __call__(self, seconds: float) -> bool:
        if self._has_begun and seconds < self._due:
            return True
        with contextlib.suppress(_core.Error, OSError):
            report = _core.load(self._folder, None)
            self._has_begun = _core.has_begun_work(report)
            if seconds >= self._due:
                self._due += _SECONDS_BETWEEN_PROGRESS
                click.echo(
                    f"memgauge: {seconds:.0f} s, {_core.describe_progress(report)}", err=True
                )
        return self._has_begun


class Trials:
    """They share compiled code, but none sees another's files."""

    def __init__(self, scratch: str, setup: Setup, *, surveys: bool = False) -> None:
        self._scratch = scratch
        self._setup = setup
        self._surveys = surveys
        self.gpus = max(setup.count or 1, min(setup.ranks_per_node, _MOST_GPUS))
        self._count = 0
        self._forks: ForkServer | None = None

    def fork_where(self, places: Sequence[int]) -> None:
        """Later trials differ from the next only in these arguments, counted from the end."""
        self._forks = ForkServer(self._scratch, places)

    def fork_from_start(self, arguments: list[str], imports: str) -> None:
        """Later trials begin with the packages in this list imported."""
        self._forks = ForkServer(self._scratch, ())
        self._forks.first_trials_variables[IMPORTS_VARIABLE] = imports
        self._run_once(arguments, NO_LIMIT, None, Variation(seconds=_SECONDS_TO_BEGIN))

    def stop_forking(self) -> None:
        if self._forks is not None:
            self._forks.close()
        self._forks = None

    def run(
        self,
        arguments: list[str],
        capacity: int | None,
        steps: int | None,
        *,
        output: int | None = None,
        variation: Variation = _UNCHANGED,
        shows_progress: bool = False,
    ) -> Trial:
        """Without a descriptor for its `output`, all that it prints goes to its log."""
        shows_progress |= output is not None
        while True:
            trial = self._run_once(arguments, capacity, steps, variation, output, shows_progress)
            wanted = _core.gpus_asked_for(trial.report)
            if self._setup.count or wanted is None or not self.gpus < wanted <= _MOST_GPUS:
                return trial
            if shows_progress:
                click.echo(f"memgauge: starting again with the {wanted} GPUs it asks for", err=True)
            self.gpus = wanted
            self.stop_forking()

    def run_without_limit(self, failed: Trial, steps: int) -> Trial:
        self.stop_forking()
        seconds = self._setup.seconds and min(self._setup.seconds, 2 * failed.seconds + 10)
        return self._run_once(failed.arguments, NO_LIMIT, steps, Variation(seconds=seconds))

    def _run_once(
        self,
        arguments: list[str],
        capacity: int | None,
        steps: int | None,
        variation: Variation,
        output: int | None = None,
        shows_progress: bool = False,
    ) -> Trial:
        seconds = variation.seconds or self._setup.seconds
        self._count += 1
        folder = os.path.join(self._scratch, f"trial{self._count}")
        _core.prepare_run_folder(folder, "", None)
        started = time.monotonic()
        withheld = guard.Withheld()
        own = {_recording.FOLDER_VARIABLE: folder, "MEMGAUGE_FIT_MAILBOX": f"{folder}.mailbox"}
        own |= variation.variables
        unguarded = self._environment(capacity, variation.world_size) | own
        forks, forked = self._forks, []
        if self._surveys and variation.surveys:
            unguarded["MEMGAUGE_FIT_SURVEY"] = "1"
        if forks is not None and not forks.pid:
            unguarded |= forks.first_trials_variables

        def start(added: list[str]) -> int:
            if forks is not None and forks.pid and variation.may_fork:
                variables = own | dict(entry.split("=", 1) for entry in added)
                variables |= {name: unguarded[name] for name in _CAPACITY_VARIABLES}
                forked.append(forks.start_trial(arguments, variables, log.name))
            return sum(forked)

        hosts = self._setup.allowed_hosts
        with (
            open(f"{folder}.log", "ab") as log,
            guard.guarded(unguarded, self._scratch, hosts, withheld) as environment,
        ):
            guard.replace_files(self._scratch, variation.files)
            signal = _core.run_trial(
                *program.encoded(arguments, environment),
                folder,
                (seconds or _DEFAULT_SECONDS, steps or 0, 0 if seconds else _SECONDS_TO_BEGIN),
                *((log.fileno(), log.fileno()) if output is None else (output, 2)),
                _Progress(folder, is_shown=shows_progress),
                start,
                lambda: 0 if forks is None else forks.find(),
            )
        if forks is not None and not forks.pid:
            self.stop_forking()
        if signal is not None:
            raise Interrupted(signal)
        elapsed = time.monotonic() - started
        report = _core.load(folder, None)
        return Trial(arguments, folder, log.name, elapsed, report, withheld, any(forked))

    def _environment(self, capacity: int | None, world_size: int | None) -> dict[str, str]:
        setup, gpus = self._setup, self.gpus
        if world_size is not None:
            per_node = min(world_size, launchers.GPUS_PER_NODE)
            setup = dataclasses.replace(setup, world_size=world_size, ranks_per_node=per_node)
            gpus = max(gpus, per_node)
        environment = virtual.gpu_environment(setup.gpu, capacity, gpus)
        # It chose among this machine's GPUs, or hid them.
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        environment.setdefault("PYTHONUNBUFFERED", "1")
        virtual.give_values(environment)
        virtual.use_scratch_folder(environment, self._scratch)
        environment["MEMGAUGE_FIT_RANK"] = str(setup.rank)
        if setup.download_weights:
            environment["MEMGAUGE_REAL_WEIGHTS"] = "1"
        if setup.world_size is not None:
            environment["MEMGAUGE_FIT_WORLD_SIZE"] = str(setup.world_size)
            environment |= launchers.rank_environment(
                setup.rank, setup.world_size, setup.ranks_per_node
            )
        return environment
