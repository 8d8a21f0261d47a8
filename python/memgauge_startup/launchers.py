"""Turns a launcher's command into that of one rank, for `fit`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

GPUS_PER_NODE = 8
# Frameworks take a run id to mean that they need not start the other ranks.
RUN_ID = "memgauge"

_LAUNCHERS = {
    "torchrun": "torchrun",
    "torch.distributed.run": "torchrun",
    "deepspeed": "deepspeed",
    "ds": "deepspeed",
}
_FLAGS = {
    "torchrun": "--standalone --module -m --no-python --run-path --virtual-local-rank",
    "deepspeed": "--module --no-python --no-local-rank --no-ssh --no-ssh-check --force-multi "
    "--save-pid --bind-cores-to-rank --quiet -q",
}


class Launch(NamedTuple):
    """The program that a launcher would start, and how many times."""

    command: tuple[str, ...]
    nodes: int
    per_node: int
    passes_local_rank: bool = False

    def command_for(self, local_rank: int) -> tuple[str, ...]:
        at = 2 if self.command[0] == "-m" else 1
        extra = [f"--local_rank={local_rank}"] if self.passes_local_rank else []
        return (*self.command[:at], *extra, *self.command[at:])


def read_launch(command: Sequence[str], gpus: int) -> Launch | None:
    """For `torchrun` and `deepspeed`, on a machine with so many GPUs. Launchers with settings of
    their own, such as `accelerate launch`, are run: see dry_run/launching.py."""
    words = list(command)
    if os.path.basename(words[0]).startswith("python"):
        del words[: 2 if words[1:2] == ["-m"] else 1]
    launcher = _LAUNCHERS.get(os.path.basename(words.pop(0))) if words else None
    if launcher is None:
        return None
    options = {}
    while words and words[0].startswith("-"):
        name, equals, value = words.pop(0).partition("=")
        name = name.replace("_", "-")
        is_alone = equals or name in _FLAGS[launcher].split() or not words
        options[name] = value if is_alone else words.pop(0)
    sizes = (_torchrun_sizes if launcher == "torchrun" else _deepspeed_sizes)(options, gpus)
    if not words or not all(size.isdecimal() and int(size) for size in sizes):
        return None
    module = ["-m"] if options.keys() & {"--module", "-m"} else []
    passes_local_rank = launcher == "deepspeed" and "--no-local-rank" not in options
    return Launch((*module, *words), int(sizes[0]), int(sizes[1]), passes_local_rank)


def _torchrun_sizes(options: Mapping[str, str], gpus: int) -> tuple[str, str]:
    per_node = options.get("--nproc-per-node", "1")
    nodes = options.get("--nnodes", "1").split(":")[-1]
    return nodes, str(gpus) if per_node in ("gpu", "auto") else per_node


def _deepspeed_sizes(options: Mapping[str, str], gpus: int) -> tuple[str, str]:
    def given(*names: str) -> str:
        return next((options[name] for name in names if name in options), "")

    hosts = {"localhost": gpus}
    if os.path.isfile(hostfile := given("--hostfile", "-H")):
        with open(hostfile, encoding="utf-8-sig", errors="replace") as file:
            found = re.findall(r"^\s*([^#\s]+)\s+slots=(\d+)", file.read(), re.MULTILINE)
        hosts = {host: int(slots) for host, slots in found} or hosts
    if included := given("--include", "-i"):
        chosen = (each.partition(":") for each in included.split("@"))
        hosts = {h: slots.count(",") + 1 if slots else hosts.get(h, gpus) for h, _, slots in chosen}
    for host, _, slots in (each.partition(":") for each in given("--exclude", "-e").split("@")):
        hosts[host] = hosts.get(host, 0) - slots.count(",") - 1 if slots else 0
    slot_counts = [slots for slots in hosts.values() if slots > 0]
    return (
        given("--num-nodes") or str(len(slot_counts)),
        given("--num-gpus", "--num-accelerators") or str(max(slot_counts, default=0)),
    )


def rank_environment(rank: int, world_size: int, per_node: int) -> dict[str, str]:
    """What launchers tell a rank."""
    node, nodes = rank // per_node, -(-world_size // per_node)
    numbers = {
        "RANK": rank,
        "WORLD_SIZE": world_size,
        "LOCAL_RANK": rank % per_node,
        "LOCAL_WORLD_SIZE": per_node,
        "LOCAL_SIZE": per_node,
        "GROUP_RANK": node,
        "CROSS_RANK": node,
        "CROSS_SIZE": nodes,
        "MASTER_PORT": 29500,
    }
    settings = {name: str(number) for name, number in numbers.items()}
    return settings | {"MASTER_ADDR": "127.0.0.1", "TORCHELASTIC_RUN_ID": RUN_ID}
