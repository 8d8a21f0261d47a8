"""`memgauge report`."""

from __future__ import annotations

import click

from memgauge import load
from memgauge.cli.options import Size


@click.command()
@click.argument("run", type=click.Path(readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@click.option("--budget", type=Size(), help="Exit 1 if any device's peak reserved exceeds SIZE.")
def report(run: str, as_json: bool, budget: int | None) -> int:
    """Print the report of RUN: a run's folder, or one of its .mgr files.

    \b
    Examples:
      memgauge report out/
      memgauge report out/ --json --budget 24GiB
    """
    loaded = load(run)
    if as_json:
        click.echo(loaded.to_json())
    else:
        from memgauge.render.terminal import print_lines, report_lines

        print_lines(report_lines(loaded))
    excesses = [] if budget is None else loaded.over_budget(budget)
    if excesses:
        from memgauge.render.terminal import print_lines, row

        print_lines((row("Budget", excess) for excess in excesses), stderr=True)
    return 1 if excesses else 0
