"""`memgauge run`."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Sequence

import click

from memgauge import Report, _core, _metadata, _recording, _release, _torch
from memgauge.cli import launchers, program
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
    "--max-size",
    metavar="SIZE",
    help="The most disk space for each process's recording. Default: 256MiB.",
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
    help="Where to serve them. Default: 127.0.0.1, this machine only.",
)
@click.option(
    "--operators",
    is_flag=True,
    help="Record every tensor's operator, shape and last use. It slows the job.",
)
@click.option("--libtorch", is_flag=True, help="Also record C++ programs that CMD starts.")
@program_argument
def run(
    output: str | None,
    max_size: str | None,
    release: str | None,
    metrics_port: int | None,
    metrics_host: str | None,
    operators: bool,
    libtorch: bool,
    command: tuple[str, ...],
) -> int:
    """Run CMD unchanged, record every process, and print the report.

    CMD is a script, a notebook, -m and a module, or any command. memgauge exits as CMD did.

    \b
    Examples:
      memgauge run train.py --epochs 3
      memgauge run -o out/ torchrun --nproc-per-node 8 train.py
    """
    arguments = program.resolve(command)
    if max_size is not None:
        os.environ.update(_recording.size_setting(max_size))
    if metrics_host is not None and metrics_port is None:
        raise _core.Error("--metrics-host needs --metrics-port")
    if operators and _core.is_portable:
        raise _core.Error("--operators needs Linux")
    server = None
    if metrics_port is not None:
        from memgauge.cli.metrics_server import MetricsServer

        server = MetricsServer.listen(metrics_host or "127.0.0.1", metrics_port)
    name = _metadata.encodable(program.short_name(command))
    folder = _core.prepare_run_folder(output, name, launchers.job_id(command))
    if server is not None:
        server.follow(folder)
    environment = dict(os.environ)
    program.monitor(environment, folder)
    if release:
        environment[_release.POLICY_VARIABLE] = release
    if operators:
        environment[_torch.OPERATORS_VARIABLE] = "1"
    if _core.is_portable:
        from memgauge.cli.portable import supervise

        ending = supervise(arguments, environment, folder)
    else:
        if libtorch or (arguments[0] != sys.executable and program.uses_libtorch(arguments[0])):
            program.preload(environment, os.path.dirname(_core.__file__), "libmemgauge_preload.so")
        _outlast_warnings()
        ending = _core.supervise(*program.encoded(arguments, environment), folder)
    # Nothing that goes wrong from here on may change how the job is seen to have ended.
    with contextlib.suppress(OSError, KeyboardInterrupt, SystemExit):
        tells, has_other_nodes, is_last = _core.claim_reporting_role(folder, ending != (0, None))
        if tells:
            _print_report(
                os.fspath(folder), command, has_other_nodes=has_other_nodes, with_page=is_last
            )
    return program.end_as(*ending)


def _outlast_warnings() -> None:
    """A scheduler's second signal must not cost the report. The job's own handlers start afresh."""
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda *_: None)


def _failed_rank(report: Report, command: Sequence[str]) -> list[str]:
    """A dry run is of one rank, and the others may have had room."""
    verdict = report.findings[0]
    failed = (p for p in report.processes if (p.pid, p.hostname) == (verdict.pid, verdict.hostname))
    process = next(failed, None)
    # A script without a launcher has no `--rank`.
    if process is None or not process.rank or command[0].endswith((".py", ".ipynb")):
        return []
    return ["--rank", str(process.rank)]


def _print_report(
    folder: str, command: Sequence[str], *, has_other_nodes: bool, with_page: bool
) -> None:
    from rich.text import Text

    from memgauge.render.rows import print_lines, row, shrink_row
    from memgauge.render.terminal import report_lines

    missing, details = "report", f"memgauge report {shlex.quote(folder)} --full"
    advice = []
    try:
        native = read_run(folder, this_host_only=has_other_nodes)
        if find_cure(native):
            native = read_run(folder, this_host_only=has_other_nodes)
        report = Report(native)
        print_lines([Text(), *report_lines(report)], stderr=True)
        if not _core.is_portable and (options := _core.options_to_shrink(native)):
            advice.append(shrink_row([*options.split(), *_failed_rank(report, command), *command]))
        if has_other_nodes:
            print_lines([row("Note", "this verdict is for this node's ranks only")], stderr=True)
        if with_page:
            missing, page = "page", os.path.join(folder, "report.html")
            # The ends of the files have every figure, and all of a large job would take too long.
            whole = Report(_core.Follower(folder, False).look()) if has_other_nodes else report
            write_page(whole, page)
            details = f"{page}, or: {details}"
        last = row("Details", details)
    except Exception as error:
        last = row("memgauge:", f"no {missing}: {error}")
    print_lines([last, *advice], stderr=True)
