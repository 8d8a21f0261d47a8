"""`memgauge emulate`."""

from __future__ import annotations

import contextlib

import click

from memgauge import _core
from memgauge.cli import guard, program, virtual
from memgauge.cli.options import (
    RunsProgram,
    allow_host_option,
    capacity_option,
    gpu_option,
    program_argument,
)


@click.command(cls=RunsProgram)
@gpu_option
@capacity_option
@click.option("--count", metavar="N", type=click.IntRange(1, 16), default=1, help="How many GPUs.")
@click.option(
    "--values", is_flag=True, help="Compute cheap values and invent the rest, as fit does."
)
@click.option("--allow-writes", is_flag=True, help="Let CMD change real files, and upload.")
@allow_host_option
@program_argument
def emulate(
    gpu: str,
    capacity: int | None,
    count: int,
    values: bool,
    allow_writes: bool,
    allowed_hosts: tuple[str, ...],
    command: tuple[str, ...],
) -> int:
    """Run CMD on a virtual GPU: real memory figures, meaningless values.

    It needs PyTorch's CUDA build, and no GPU or driver. What CMD writes is discarded at its end.

    \b
    Example:
      memgauge emulate --gpu A100-40 memgauge run train.py
    """
    arguments = program.resolve(command)
    if not allow_writes:
        guard.refuse_if_unsafe(arguments)
    environment = virtual.gpu_environment(gpu, capacity, count)
    if values:
        virtual.give_values(environment)
    computed = "invents a model's results" if values else "computes nothing"
    fate = "holds meaningless values" if allow_writes else "is discarded when it ends"
    click.echo(
        f"memgauge: the virtual GPU {computed}, so anything this program saves {fate}",
        err=True,
    )
    if not values:
        click.echo(
            "memgauge: if a loop reads GPU values, as generate() does, add --values", err=True
        )
    withheld = guard.Withheld()
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(virtual.scratch_folder())
        virtual.use_scratch_folder(environment, scratch)
        if not allow_writes:
            guarded = guard.guarded(environment, scratch, allowed_hosts, withheld)
            environment = stack.enter_context(guarded)
        ending = _core.run_unrecorded(*program.encoded(arguments, environment))
    if withheld:
        from memgauge.render.rows import print_lines
        from memgauge.render.withheld import withheld_lines

        with contextlib.suppress(OSError):
            print_lines(withheld_lines(withheld), stderr=True)
    return program.end_as(*ending)
