"""`memgauge run`."""

from __future__ import annotations

import contextlib
import os
import resource
import shlex
import signal
import sys

import click

from memgauge import _core, _facts, _recording, _release, load
from memgauge.cli import program
from memgauge.cli.options import RunsProgram, program_argument

_BOOT_FOLDER = os.path.join(os.path.dirname(_recording.__file__), "_boot")


@click.command(cls=RunsProgram)
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(readable=False),
    help="Where to record. Default: a new folder under memgauge-runs/.",
)
@click.option(
    "--release",
    type=click.Choice(["pressure"]),
    help="After a step, return PyTorch's cache to the driver if the GPU is nearly full.",
)
@program_argument
def run(output: str | None, release: str | None, command: tuple[str, ...]) -> int:
    """Run CMD unchanged, record every process, and print the report.

    CMD is a script, -m and a module, or any command. memgauge exits as CMD did.

    \b
    Examples:
      memgauge run train.py --epochs 3
      memgauge run -o out/ torchrun --nproc-per-node 8 train.py
    """
    arguments = program.resolve(command)
    folder = _core.prepare_run_folder(output, _facts.encodable(program.short_name(command)))
    environment = {**os.environ, _recording.FOLDER_VARIABLE: os.path.abspath(folder)}
    if release:
        environment[_release.POLICY_VARIABLE] = release
    program.prepend(environment, "PYTHONPATH", _BOOT_FOLDER)
    code, signal_number = _core.supervise(
        [os.fsencode(argument) for argument in arguments],
        [os.fsencode(f"{name}={value}") for name, value in environment.items()],
        folder,
    )
    # Nothing that goes wrong from here on may change how the job is seen to have ended.
    with contextlib.suppress(OSError, KeyboardInterrupt, SystemExit):
        _print_report(os.fspath(folder))
    if signal_number is not None:
        _die_of(signal_number)
        return 128 + signal_number
    return code or 0


def _print_report(folder: str) -> None:
    from rich.text import Text

    from memgauge.render.rows import print_lines, row
    from memgauge.render.terminal import report_lines

    try:
        lines = [Text(), *report_lines(load(folder))]
        lines.append(row("Details", f"memgauge report {shlex.quote(folder)} --full"))
    except Exception as error:
        lines = [row("memgauge:", f"no report: {error}")]
    print_lines(lines, stderr=True)


def _die_of(signal_number: int) -> None:
    """Shells and schedulers tell a death by signal from an exit code."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the program's.
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    with contextlib.suppress(OSError):
        signal.signal(signal_number, signal.SIG_DFL)
    os.kill(os.getpid(), signal_number)
