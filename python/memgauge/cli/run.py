"""`memgauge run`."""

from __future__ import annotations

import contextlib
import os
import shlex

import click

from memgauge import Report, _core, _facts, _release
from memgauge.cli import program
from memgauge.cli.options import RunsProgram, program_argument
from memgauge.cli.replay import find_cure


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
    environment = dict(os.environ)
    program.monitor(environment, folder)
    if release:
        environment[_release.POLICY_VARIABLE] = release
    ending = _core.supervise(*program.encoded(arguments, environment), folder)
    # Nothing that goes wrong from here on may change how the job is seen to have ended.
    with contextlib.suppress(OSError, KeyboardInterrupt, SystemExit):
        _print_report(os.fspath(folder))
    return program.end_as(*ending)


def _print_report(folder: str) -> None:
    from rich.text import Text

    from memgauge.render.rows import print_lines, row
    from memgauge.render.terminal import report_lines

    try:
        report = _core.load(folder)
        if find_cure(report):
            report = _core.load(folder)
        lines = [Text(), *report_lines(Report(report))]
        lines.append(row("Details", f"memgauge report {shlex.quote(folder)} --full"))
    except Exception as error:
        lines = [row("memgauge:", f"no report: {error}")]
    print_lines(lines, stderr=True)
