"""`memgauge report`."""

from __future__ import annotations

import click

from memgauge import _facts, load
from memgauge.cli.options import Size


@click.command()
@click.argument("run", type=click.Path(readable=False))
@click.option("--full", is_flag=True, help="Add every finding, module, line and stage.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@click.option("--budget", type=Size(), help="Exit 1 if any device's peak reserved exceeds SIZE.")
@click.option(
    "--fail-on",
    metavar="KIND",
    multiple=True,
    help="Exit 1 on a finding of this kind, such as leak or host_leak, or of this severity "
    "or worse, such as warning. Repeat it, or use commas.",
)
def report(
    run: str, full: bool, as_json: bool, budget: int | None, fail_on: tuple[str, ...]
) -> int:
    """Print the report of RUN: a run's folder, one of its .mgr files, or a PyTorch snapshot.

    \b
    Examples:
      memgauge report out/ --full
      memgauge report snapshot.pickle
      memgauge report out/ --json --budget 24GiB --fail-on leak
    """
    loaded = load(run)
    if as_json:
        click.echo(loaded.to_json())
    else:
        from memgauge.render.rows import print_lines
        from memgauge.render.terminal import report_lines

        print_lines(report_lines(loaded, full=full))
    breaches = [] if budget is None else [("Budget", each) for each in loaded.over_budget(budget)]
    for kind in ",".join(fail_on).split(",") if fail_on else ():
        matches = loaded.findings_matching(_facts.encodable(kind.strip()))
        breaches += [("Found", match) for match in matches]
    if breaches:
        from memgauge.render.rows import print_lines, row

        print_lines((row(*breach) for breach in dict.fromkeys(breaches)), stderr=True)
    return 1 if breaches else 0
