"""`memgauge emulate`."""

from __future__ import annotations

import contextlib

import click

from memgauge import _core
from memgauge.cli import program, virtual
from memgauge.cli.options import RunsProgram, capacity_option, gpu_option, program_argument


@click.command(cls=RunsProgram)
@gpu_option
@capacity_option
@click.option("--count", metavar="N", type=click.IntRange(1, 16), default=1, help="How many GPUs.")
@click.option("--allow-writes", is_flag=True, help="Let CMD change real files, and upload.")
@program_argument
def emulate(
    gpu: str, capacity: int | None, count: int, allow_writes: bool, command: tuple[str, ...]
) -> int:
    """Run CMD on a virtual GPU: real memory figures, meaningless values.

    It needs PyTorch's CUDA build, and no GPU or driver. What CMD writes is discarded at its end.

    \b
    Example:
      memgauge emulate --gpu A100-40 memgauge run train.py
    """
    arguments = program.resolve(command)
    environment = virtual.gpu_environment(gpu, capacity, count)
    fate = "holds meaningless values" if allow_writes else "is discarded when it ends"
    click.echo(
        f"memgauge: the virtual GPU computes nothing, so anything this program saves {fate}",
        err=True,
    )
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(virtual.scratch_folder())
        virtual.use_private_caches(environment, scratch)
        if not allow_writes:
            environment = stack.enter_context(virtual.guarded(environment, scratch))
        ending = _core.run_unrecorded(*program.encoded(arguments, environment))
    return program.end_as(*ending)
