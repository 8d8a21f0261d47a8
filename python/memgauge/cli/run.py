"""`memgauge run`."""

from __future__ import annotations

import contextlib
import os
import shlex

import click

from memgauge import Report, _core, _facts, _release
from memgauge.cli import program
from memgauge.cli.options import RunsProgram, program_argument
from memgauge.cli.progress import read_run
from memgauge.cli.replay import find_cure
from memgauge.cli.report import write_page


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
@click.option(
    "--metrics-port",
    metavar="N",
    type=click.IntRange(0, 65535),
    help="Serve Prometheus metrics on this port. 0 picks a free one.",
)
@click.option(
    "--metrics-host",
    metavar="ADDRESS",
    default="127.0.0.1",
    help="Where to serve them. Default: 127.0.0.1, this machine only.",
)
@program_argument
def run(
    output: str | None,
    release: str | None,
    metrics_port: int | None,
    metrics_host: str,
    command: tuple[str, ...],
) -> int:
    """Run CMD unchanged, record every process, and print the report.

    CMD is a script, -m and a module, or any command. memgauge exits as CMD did.

    \b
    Examples:
      memgauge run train.py --epochs 3
      memgauge run -o out/ torchrun --nproc-per-node 8 train.py
    """
    arguments = program.resolve(command)
    server = None
    if metrics_port is not None:
        from memgauge.cli.metrics_server import MetricsServer

        server = MetricsServer.listen(metrics_host, metrics_port)
    folder = _core.prepare_run_folder(output, _facts.encodable(program.short_name(command)))
    if server is not None:
        server.follow(folder)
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

    missing = "report"
    try:
        native = read_run(folder)
        report = Report(read_run(folder) if find_cure(native) else native)
        print_lines([Text(), *report_lines(report)], stderr=True)
        missing, page = "page", os.path.join(folder, "report.html")
        write_page(report, page)
        last = row("Details", f"{page}, or: memgauge report {shlex.quote(folder)} --full")
    except Exception as error:
        last = row("memgauge:", f"no {missing}: {error}")
    print_lines([last], stderr=True)
