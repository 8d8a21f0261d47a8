"""`memgauge emulate`."""

from __future__ import annotations

import os
import signal

import click

from memgauge import _core, _facts
from memgauge.cli import program
from memgauge.cli.options import RunsProgram, Size, program_argument

_LIBRARY_FOLDER = os.path.join(os.path.dirname(_core.__file__), "virtual_gpu")
_LIBRARIES = ("libmemgauge_virtual_gpu.so", "libcuda.so.1", "libnvidia-ml.so.1")


def virtual_environment(gpu: str, capacity: int | None, count: int) -> dict[str, str]:
    environment = {**os.environ, **_core.virtual_gpu_environment(gpu, capacity, count)}
    # LD_PRELOAD cannot hold a path with a blank in it; the library path can.
    if " " in _LIBRARY_FOLDER:
        program.prepend(environment, "LD_PRELOAD", *_LIBRARIES)
    else:
        program.prepend(environment, "LD_PRELOAD", *(f"{_LIBRARY_FOLDER}/{n}" for n in _LIBRARIES))
    program.prepend(environment, "LD_LIBRARY_PATH", _LIBRARY_FOLDER)
    return environment


@click.command(cls=RunsProgram)
@click.option(
    "--gpu", metavar="NAME", default="H100", help=f"{', '.join(_core.gpu_names())}. Default: H100."
)
@click.option("--capacity", type=Size(), help="Exactly what PyTorch's allocator may have.")
@click.option("--count", metavar="N", type=click.IntRange(1, 16), default=1, help="How many GPUs.")
@program_argument
def emulate(gpu: str, capacity: int | None, count: int, command: tuple[str, ...]) -> None:
    """Run CMD on a virtual GPU: real memory figures, meaningless values.

    It needs PyTorch's CUDA build, and no GPU or driver.

    \b
    Example:
      memgauge emulate --gpu A100-40 memgauge run train.py
    """
    arguments = program.resolve(command)
    environment = virtual_environment(_facts.encodable(gpu), capacity, count)
    click.echo(
        "memgauge: the virtual GPU computes nothing, so anything this program saves holds "
        "meaningless values",
        err=True,
    )
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(arguments[0], arguments, environment)
    except OSError as error:
        raise _core.Error(f"cannot run {arguments[0]!r}: {error.strerror}") from None
