"""Makes a launcher that is running start only the rank that `fit` measures."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from memgauge_startup import launchers
from memgauge_startup.patching import replace


def _gpus() -> int:
    return int(os.environ.get("MEMGAUGE_VIRTUAL_COUNT", "1"))


def _enter_rank(nodes: int, per_node: int) -> int:
    """Returns the local rank."""
    world_size = int(os.environ.get("MEMGAUGE_FIT_WORLD_SIZE", nodes * per_node))
    if world_size != nodes * per_node:
        per_node = min(world_size, launchers.GPUS_PER_NODE)
    rank = int(os.environ.get("MEMGAUGE_FIT_RANK", "0"))
    if rank >= world_size:
        raise SystemExit(f"memgauge: --rank {rank} is not among this job's {world_size} ranks")
    os.environ.update(launchers.rank_environment(rank, world_size, per_node))
    os.environ["MEMGAUGE_VIRTUAL_COUNT"] = str(max(_gpus(), per_node))
    return rank % per_node


def _become(command: Sequence[str]) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    os.execvp(command[0], list(command))


def replace_own_command() -> None:
    """For `deepspeed` inside a shell script, where `fit` could not see it."""
    launch = launchers.read_launch(sys.argv, _gpus())
    if launch is not None:
        command = launch.command_for(_enter_rank(launch.nodes, launch.per_node))
        _become([sys.executable, *command] if command[0].endswith((".py", "-m")) else command)


def start_one_rank(api: Any) -> None:
    """`accelerate launch`, `tune run` and most others end in PyTorch's launcher."""

    def launch(_original: Any, config: Any, entrypoint: Any, args: Any, *_: Any, **__: Any) -> Any:
        local_rank = _enter_rank(config.max_nodes, config.nproc_per_node)
        if callable(entrypoint):
            return {int(os.environ["RANK"]): entrypoint(*args)}
        _become([entrypoint, *(str(a).replace("${local_rank}", str(local_rank)) for a in args)])

    replace(api, "launch_agent", launch)
