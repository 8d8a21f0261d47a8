"""The options of `fit` and `shrink`, and the checks before either starts a program."""

from __future__ import annotations

import dataclasses
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from memgauge import _core, _metadata
from memgauge.cli import guard, program, virtual
from memgauge.cli.options import allow_host_option, capacity_option, gpu_option, program_argument
from memgauge.cli.trials import Setup
from memgauge_startup import launchers

RANGE = r"([0-9]{1,12})\.\.([0-9]{1,12})"

_OPTIONS = (
    gpu_option,
    capacity_option,
    click.option(
        "--count",
        metavar="N",
        type=click.IntRange(1, 16),
        help="How many GPUs the machine has. Default: as many as CMD asks for.",
    ),
    click.option(
        "--world-size", metavar="N", type=click.IntRange(1, 1 << 20), help="Run as one rank of N."
    ),
    click.option(
        "--rank", metavar="R", type=click.IntRange(0), default=0, help="Which rank. Default: 0."
    ),
    click.option(
        "--steps", metavar="N", type=click.IntRange(1, 1 << 60), help="Stop after N steps."
    ),
    click.option(
        "--seconds",
        metavar="N",
        type=click.FloatRange(0, 1e7, min_open=True),
        help="Stop this long after the start. Default: 60 seconds after the first step.",
    ),
    click.option(
        "--download-weights",
        is_flag=True,
        help="Download and initialise weights in full. By default only their shapes are fetched.",
    ),
    allow_host_option,
    program_argument,
)


def dry_run_options(function: Callable[..., int]) -> Callable[..., int]:
    """The command passes them on to `prepare`."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@dataclasses.dataclass
class DryRun:
    """A command that may be run on the virtual GPU."""

    arguments: list[str]
    setup: Setup
    capacity: int | None
    steps: int | None
    name: str

    def describe_gpu(self) -> str:
        size = f" with {_core.format_size(self.capacity)}" if self.capacity else ""
        setup = self.setup
        ranks = setup.world_size or 1
        return setup.gpu + size + (f", as rank {setup.rank} of {ranks}" if ranks > 1 else "")


def prepare(
    command: tuple[str, ...],
    gpu: str,
    capacity: int | None,
    steps: int | None,
    world_size: int | None,
    **options: Any,
) -> DryRun:
    command, world_size, per_node = _one_rank(
        command, options["count"], world_size, options["rank"]
    )
    arguments = program.resolve(command)
    _refuse_misplaced_options(command)
    if arguments[0] == sys.executable and (reason := virtual.missing_torch()):
        raise _core.Error(reason)
    guard.refuse_if_unsafe(arguments)
    gpu = _core.find_gpu(_metadata.encodable(gpu))
    virtual.gpu_environment(gpu, capacity, 1)  # Refuses a wrong capacity before a folder is made.
    _warn_if_larger_than_card(gpu, capacity)
    setup = Setup(gpu=gpu, world_size=world_size, ranks_per_node=per_node, **options)
    name = _metadata.encodable(program.short_name(command))
    return DryRun(arguments, setup, capacity, steps, name)


def _one_rank(
    command: tuple[str, ...], count: int | None, world_size: int | None, rank: int
) -> tuple[tuple[str, ...], int | None, int]:
    """Its command, the world size, and how many ranks a node has."""
    per_node = min(world_size or 1, count or launchers.GPUS_PER_NODE)
    if (launch := launchers.read_launch(command, count or per_node)) is not None:
        if world_size in (None, launch.nodes * launch.per_node):
            world_size, per_node = launch.nodes * launch.per_node, launch.per_node
        command = launch.command_for(rank % per_node)
    if world_size is not None and rank >= world_size:
        raise _core.Error(f"--rank {rank} is not among {world_size} ranks, which count from 0")
    if world_size is None and rank > 0 and command[0].endswith((".py", ".ipynb")):
        raise _core.Error("--rank needs --world-size, or a launcher such as torchrun in CMD")
    return command, world_size, per_node


def _refuse_misplaced_options(command: Sequence[str]) -> None:
    """A script that ignores `--gpu L4` would be said to fit, on another GPU."""
    context = click.get_current_context()
    for word, following in zip(command, [*command[1:], ""], strict=True):
        option, equals, value = word.partition("=")
        value = value if equals else following
        is_ours = (option == "--gpu" and _core.mentions_gpu(_metadata.encodable(value))) or (
            option == "--search" and re.fullmatch(RANGE, value)
        )
        if (
            is_ours
            and context.get_parameter_source(option[2:]) is click.core.ParameterSource.DEFAULT
        ):
            typed = shlex.join([word] if equals else [word, value])
            raise _core.Error(
                f"{typed} would go to your program; put it first: "
                f"memgauge {context.info_name} {typed} CMD"
            )


def _warn_if_larger_than_card(gpu: str, capacity: int | None) -> None:
    """`--gpu L4 --capacity 24GB` is the size on the box, and would fit what a real L4 cannot."""
    card = _core.virtual_gpu_environment(gpu, None, 1)
    room = int(card["MEMGAUGE_VIRTUAL_TOTAL"]) - int(card["MEMGAUGE_VIRTUAL_CONTEXT"])
    source = click.get_current_context().get_parameter_source("gpu")
    if source is not click.core.ParameterSource.DEFAULT and (capacity or 0) > room:
        click.echo(
            f"memgauge: a real {gpu} gives PyTorch only {_core.format_size(room)}; "
            "leave out --capacity to try that",
            err=True,
        )
