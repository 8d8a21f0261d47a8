"""Runs of the user's program on the virtual GPU, for `fit`."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Sequence

from memgauge import _core
from memgauge.cli import guard, program, virtual

_NO_LIMIT = 1 << 40
_GPUS_PER_NODE = 8


class Interrupted(Exception):
    """The user stopped a trial with a signal."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


@dataclasses.dataclass
class Trial:
    """The result of one run of the program on the virtual GPU."""

    arguments: list[str]
    folder: str
    log: str
    seconds: float
    report: _core.Report
    withheld: guard.Withheld


class Trials:
    """They share compiled code, but none sees another's files."""

    def __init__(
        self,
        scratch: str,
        gpu: str,
        world_size: int | None,
        seconds: float,
        allowed_hosts: Sequence[str],
    ) -> None:
        self._scratch = scratch
        self._gpu = gpu
        self._world_size = world_size
        self._seconds = seconds
        self._allowed_hosts = allowed_hosts
        self._count = 0

    def run(
        self,
        arguments: list[str],
        capacity: int | None,
        steps: int | None,
        *,
        output: int | None = None,
        seconds: float | None = None,
    ) -> Trial:
        """Without a descriptor for its `output`, all that it prints goes to its log."""
        self._count += 1
        folder = os.path.join(self._scratch, f"trial{self._count}")
        _core.prepare_run_folder(folder, "", None)
        started = time.monotonic()
        withheld = guard.Withheld()
        unguarded = self._environment(capacity, folder)
        with (
            open(f"{folder}.log", "wb") as log,
            guard.guarded(unguarded, self._scratch, self._allowed_hosts, withheld) as environment,
        ):
            signal = _core.run_trial(
                *program.encoded(arguments, environment),
                folder,
                seconds or self._seconds,
                steps or 0,
                *((log.fileno(), log.fileno()) if output is None else (output, 2)),
            )
        if signal is not None:
            raise Interrupted(signal)
        elapsed = time.monotonic() - started
        return Trial(arguments, folder, log.name, elapsed, _core.load(folder, None), withheld)

    def run_without_limit(self, failed: Trial, steps: int) -> Trial:
        seconds = min(self._seconds, 2 * failed.seconds + 10)
        return self.run(failed.arguments, _NO_LIMIT, steps, seconds=seconds)

    def _environment(self, capacity: int | None, folder: str) -> dict[str, str]:
        on_node = min(self._world_size or 1, _GPUS_PER_NODE)
        environment = virtual.gpu_environment(self._gpu, capacity, on_node)
        # It chose among this machine's GPUs, or hid them.
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        environment.setdefault("PYTHONUNBUFFERED", "1")
        virtual.give_values(environment)
        virtual.use_scratch_folder(environment, self._scratch)
        program.monitor(environment, folder)
        if self._world_size is not None:
            environment |= {
                "RANK": "0",
                "LOCAL_RANK": "0",
                "GROUP_RANK": "0",
                "WORLD_SIZE": str(self._world_size),
                "LOCAL_WORLD_SIZE": str(on_node),
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": "29500",
                # Frameworks take it to mean that they need not start the other ranks.
                "TORCHELASTIC_RUN_ID": "memgauge",
            }
        return environment
