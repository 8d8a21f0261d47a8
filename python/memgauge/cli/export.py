"""`memgauge export`."""

from __future__ import annotations

import re

import click

from memgauge import _core
from memgauge.cli.options import PATH, run_argument
from memgauge.cli.progress import progress, read_run
from memgauge.render.text import printable

_LAST_STEP = 2**64 - 1


@click.command()
@run_argument
@click.option(
    "--to",
    required=True,
    type=click.Choice(["snapshot", "perfetto", "csv"]),
    help="A snapshot for PyTorch's viewer, a trace for Perfetto's, or a row for each step.",
)
@click.option(
    "-o", "--output", metavar="FILE", required=True, type=PATH, help="- is the standard output."
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.option("--rank", metavar="N", type=int, help="Only this rank.")
@click.option("--pid", metavar="N", type=int, help="Only this process.")
@click.option("--steps", metavar="FIRST..LAST", help="Only these steps, counted from 1.")
def export(
    run: str,
    to: str,
    output: str,
    force: bool,
    rank: int | None,
    pid: int | None,
    steps: str | None,
) -> None:
    """Write RUN in another tool's format.

    \b
    Examples:
      memgauge export out/ --to snapshot --steps 100..102 -o snapshot.pickle
      memgauge export out/ --to perfetto -o memory.pftrace
      memgauge export out/ --to csv -o steps.csv
    """
    if steps is not None and to == "perfetto":
        raise _core.Error("--steps is for snapshots and CSV; a trace holds the whole run")
    if max(abs(rank or 0), abs(pid or 0)) >= 2**62:
        raise _core.Error("no rank or process has so large a number")
    first, last = (1, _LAST_STEP) if steps is None else _parse_steps(steps)
    report = read_run(run)
    with progress("Writing") as tell:
        written = _core.export_run(report, to, output, force, rank, pid, first, last, tell)
    where = "" if output == "-" else f"{output}: "
    click.echo(printable(f"memgauge: wrote {where}{written}"), err=True)


def _parse_steps(text: str) -> tuple[int, int]:
    if ends := re.fullmatch(r"([0-9]{1,18})(\.\.([0-9]{1,18})?)?", text):
        first, last = int(ends[1]), int(ends[3] or (_LAST_STEP if ends[2] else ends[1]))
        if 1 <= first <= last:
            return first, last
    raise _core.Error(f"{text!r} is not a range of steps; write 5, 5..8 or 5.., counting from 1")
