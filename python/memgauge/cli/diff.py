"""`memgauge diff`."""

from __future__ import annotations

import click

from memgauge import _core, _metadata
from memgauge.cli.options import PATH
from memgauge.cli.progress import read_run


@click.command()
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--full", is_flag=True, help="Show every device and every change.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@click.option(
    "--max-growth",
    metavar="SIZE|N%",
    help="Exit 1 if a device's peak allocated grew by more, or if only AFTER ran out of memory.",
)
def diff(before: str, after: str, full: bool, as_json: bool, max_growth: str | None) -> int:
    """Show what changed between two runs, by stage, category, module and line.

    Each is a run's folder, one of its .mgr files, or a PyTorch snapshot.

    \b
    Examples:
      memgauge diff main/ branch/
      memgauge diff main/ branch/ --max-growth 5%
    """
    import json

    from memgauge.render.diff import diff_lines
    from memgauge.render.rows import print_lines, row

    compared = _core.compare(read_run(before), read_run(after))
    breaches = [] if max_growth is None else compared.grown_past(_metadata.encodable(max_growth))
    if as_json:
        click.echo(compared.to_json())
    else:
        print_lines(diff_lines(json.loads(compared.to_json()), full=full))
    print_lines((row("Growth", breach) for breach in breaches), stderr=True)
    return 1 if breaches else 0
