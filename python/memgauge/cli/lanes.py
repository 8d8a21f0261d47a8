"""Processes that run `shrink`'s trials side by side.

A trial's end is that of all the descendants of whoever ran it, so each needs a process of its own.
"""

from __future__ import annotations

import contextlib
import dataclasses
import multiprocessing
import os
import signal
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, NoReturn

from memgauge import _core
from memgauge.cli import virtual
from memgauge.cli.trials import Interrupted, Setup, Trial, Trials, Variation

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Request(NamedTuple):
    """One trial."""

    arguments: list[str]
    capacity: int | None
    steps: int | None
    variation: Variation


def raise_on_signals() -> None:
    """Once, so that a second signal does not cut the cleaning up short."""

    def interrupt(number: int, _frame: object) -> NoReturn:
        for each in _SIGNALS:
            signal.signal(each, lambda *_: None)
        raise Interrupted(number)

    for each in _SIGNALS:
        if signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, interrupt)


def _serve(connection: Connection, setup: Setup, arguments: list[str], imports: str) -> None:
    _core.end_with_parent()
    with (
        contextlib.suppress(Interrupted, EOFError, BrokenPipeError),
        virtual.scratch_folder() as scratch,
        contextlib.ExitStack() as stack,
    ):
        trials = Trials(scratch, setup, surveys=True)
        stack.callback(trials.stop_forking)
        # Only a command that is Python itself leaves a list.
        if os.path.exists(imports):
            trials.fork_from_start(arguments, imports)
        while True:
            *request, variation = connection.recv()
            try:
                trial = trials.run(*request, variation=variation)
                connection.send({**vars(trial), "report": None})
            except (_core.Error, OSError) as error:
                connection.send(str(error))


@dataclasses.dataclass
class _Lane:
    """A process, and what it is doing."""

    process: Any
    connection: Connection
    label: Any = None


class Lanes:
    """Close it only when the trials' folders have been read."""

    def __init__(self, count: int, setup: Setup, arguments: list[str], imports: str) -> None:
        self._lanes: list[_Lane] = []
        context = multiprocessing.get_context("fork")
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, setup, arguments, imports))
            process.start()
            theirs.close()
            self._lanes.append(_Lane(process, ours))

    def __len__(self) -> int:
        return len(self._lanes)

    def running(self) -> list[Any]:
        """Their labels."""
        return [lane.label for lane in self._lanes if lane.label is not None]

    def start(self, label: Any, request: Request) -> None:
        """One lane must be free."""
        lane = next(each for each in self._lanes if each.label is None)
        lane.label = label
        with contextlib.suppress(OSError):
            lane.connection.send(request)

    def next_result(self) -> tuple[Any, Trial | str]:
        """A label, with its trial or with why there is none."""
        busy = {lane.connection: lane for lane in self._lanes if lane.label is not None}
        lane = busy[wait(list(busy))[0]]  # type: ignore[index]
        label, lane.label = lane.label, None
        try:
            fields = lane.connection.recv()
        except (EOFError, OSError):
            self._lanes.remove(lane)
            if not self._lanes:
                raise _core.Error("the trials were killed; the host may be out of memory") from None
            return label, "its trial was killed"
        if isinstance(fields, str):
            return label, fields
        return label, Trial(**fields | {"report": _core.load(fields["folder"], None)})

    def close(self) -> None:
        for lane in self._lanes:
            lane.process.terminate()
        for lane in self._lanes:
            lane.process.join()
