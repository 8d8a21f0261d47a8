"""`memgauge report`."""

from __future__ import annotations

import os

import click

from memgauge import Report, _core, _metadata
from memgauge.cli.options import PATH, Size, run_argument
from memgauge.cli.progress import progress, read_run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from memgauge.render.anonymous import Anonymizer


@click.command()
@run_argument
@click.option("--full", is_flag=True, help="Add every finding, module, line and stage.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@click.option("--html", metavar="FILE", type=PATH, help="Write a page that opens offline.")
@click.option(
    "--anonymous", is_flag=True, help="Leave out host names and folders, for a public bug report."
)
@click.option(
    "--budget",
    type=Size(_core.parse_budget),
    help="Exit 1 if any device's peak reserved exceeds SIZE.",
)
@click.option(
    "--fail-on",
    metavar="KIND",
    multiple=True,
    shell_complete=lambda _context, _option, typed: [
        kind
        for kind in ("error", "warning", "note", *_core.finding_kinds())
        if kind.startswith(typed)
    ],
    help="Exit 1 on a finding of this kind, such as leak or host_leak, or of this severity "
    "or worse, such as warning. Repeat it, or use commas.",
)
def report(
    run: str,
    full: bool,
    as_json: bool,
    html: str | None,
    anonymous: bool,
    budget: int | None,
    fail_on: tuple[str, ...],
) -> int:
    """Print the report of RUN: a run's folder, one of its .mgr files, or a PyTorch snapshot.

    \b
    Examples:
      memgauge report out/ --full
      memgauge report snapshot.pickle --html report.html
      memgauge report out/ --anonymous --html for-the-issue.html
      memgauge report out/ --json --budget 24GiB --fail-on leak
    """
    if as_json and html == "-":
        raise _core.Error("--json and --html - cannot share the standard output")
    kinds = [_metadata.encodable(kind.strip()) for each in fail_on for kind in each.split(",")]
    for kind in kinds:
        _core.check_kind(kind)
    native = read_run(run)
    loaded, anonymizer = Report(native), None
    if anonymous:
        from memgauge.render.anonymous import Anonymizer

        anonymizer = Anonymizer(loaded)
        loaded = anonymizer.report(loaded)
        note = "it still has names and lines from your code, so read it before you post it"
        click.echo(f"memgauge: {note}", err=True)
    if html is not None:
        write_page(loaded, html, anonymizer)
    if as_json:
        click.echo(loaded.to_json())
    elif html != "-":
        from memgauge.render.rows import print_lines
        from memgauge.render.terminal import report_lines

        print_lines(report_lines(loaded, full=full))
    if budget is None and not kinds:
        return 0
    found = native.breaches(budget, kinds)
    breaches = [("Budget", each) for each in found.excesses]
    breaches += [("Found", each) for each in found.findings]
    if said := breaches + [("Passed", each) for each in found.passed_over]:
        from memgauge.render.rows import print_lines, row

        print_lines((row(*each) for each in dict.fromkeys(said)), stderr=True)
    return 1 if breaches else 0


def write_page(loaded: Report, path: str, anonymizer: Anonymizer | None = None) -> None:
    from memgauge.render import html

    # A slip such as `--html train.py` must not cost the user a file.
    if path != "-" and os.path.isfile(path):
        with open(path, "rb") as old:
            start = old.read(1024)
        if start and html.SIGNATURE not in start:
            raise _core.Error(f"{path!r} exists and is not a memgauge page; choose another name")
    with progress("Drawing") as tell:
        page = html.page(loaded, tell, anonymizer=anonymizer)
    _core.write_file(path, page.encode(errors="replace"), True)
