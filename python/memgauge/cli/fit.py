"""`memgauge fit`."""

from __future__ import annotations

import contextlib
import json
import re
import shutil
import sys
from typing import Any

import click

from memgauge import Report, _core
from memgauge.cli import guard, program, virtual
from memgauge.cli.dry_run import RANGE, dry_run_options, prepare
from memgauge.cli.options import RunsProgram
from memgauge.cli.replay import find_cure
from memgauge.cli.trials import Interrupted, Trial, Trials

_PLACEHOLDER = "{}"


def _parse_range(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if (limits := re.fullmatch(RANGE, text)) is None:
        raise click.BadParameter(f"{text!r} is not a range; write one like 1..512")
    return int(limits[1]), int(limits[2])


@click.command(cls=RunsProgram)
@dry_run_options
@click.option(
    "--search",
    metavar="LO..HI",
    callback=_parse_range,
    help="Find the largest value of {} in CMD that fits.",
)
@click.option(
    "-o", "--output", metavar="DIR", type=click.Path(readable=False), help="Keep the recording."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON; CMD's output goes to stderr.")
def fit(search: tuple[int, int] | None, output: str | None, as_json: bool, **options: Any) -> int:
    """Will CMD fit on a GPU? It runs unchanged on a virtual one, and its writes are discarded.

    It needs PyTorch's CUDA build, and no GPU. Exit 0: it fits. 1: it does not. 2: no answer.

    \b
    Examples:
      memgauge fit --gpu A100-40 train.py --batch 32
      memgauge fit --gpu L4 --search 1..512 train.py --batch {}
      memgauge fit --world-size 8 train_fsdp.py
      memgauge fit accelerate launch --config_file fsdp.yaml train.py
    """
    job = prepare(**options)
    arguments, capacity, steps = job.arguments, job.capacity, job.steps
    if search is not None and not any(_PLACEHOLDER in argument for argument in arguments):
        raise _core.Error("--search needs {} in the command, as in: train.py --batch {}")
    searcher = None if search is None else _core.Search(*search, steps)
    kept = None if output is None else _core.prepare_run_folder(output, job.name, None)
    try:
        with virtual.scratch_folder() as scratch, contextlib.ExitStack() as stack:
            trials = Trials(scratch, job.setup)
            stack.callback(trials.stop_forking)
            if searcher is None:
                trial = trials.run(arguments, capacity, steps, output=2 if as_json else 1)
            else:
                trial = _search(searcher, trials, arguments, capacity)
            report = _conclude(trial, trials, searcher)
            if kept is not None:
                shutil.copytree(trial.folder, kept, dirs_exist_ok=True)
    except Interrupted as interruption:
        hint = "; see --seconds" if searcher is None else ""
        click.echo(f"memgauge: interrupted, so there is no answer{hint}", err=True)
        return program.end_as(None, interruption.signal)
    advises_shrink = searcher is None and _core.options_to_shrink(report._native) is not None
    _show(report, trial.withheld, job.describe_gpu(), as_json)
    if advises_shrink and not as_json:
        _advise_shrink(options)
    return {True: 0, False: 1, None: 2}[report["fit"]["fits"]]


def _advise_shrink(options: dict[str, Any]) -> None:
    from memgauge.render.rows import print_lines, shrink_row

    # With the options as they were typed, less those that are about output.
    words = iter(sys.argv[sys.argv.index("fit") + 1 : -len(options["command"])])
    kept = []
    for word in words:
        if word in ("-o", "--output"):
            next(words)
        elif not word.startswith(("-o", "--output=")):
            kept.append(word)
    print_lines([shrink_row([*kept, *options["command"]])])


def _search(
    searcher: _core.Search, trials: Trials, arguments: list[str], capacity: int | None
) -> Trial:
    """The trial that confirmed the answer, or else the last."""
    done: dict[int | None, Trial] = {}
    trials.fork_where([at for at in range(-len(arguments), 0) if _PLACEHOLDER in arguments[at]])
    while (wanted := searcher.next()) is not None:
        value, is_full, steps = wanted
        length = "full" if steps is None else f"{steps}-step"
        click.echo(f"memgauge: {value}, {length} trial: ", nl=False, err=True)
        filled = [argument.replace(_PLACEHOLDER, str(value)) for argument in arguments]
        try:
            trial = trials.run(filled, capacity, steps)
            if trial.was_forked and not searcher.trusts_fork(value, trial.report):
                trials.stop_forking()
                trial = trials.run(filled, capacity, steps)
        except Interrupted:
            so_far = searcher.largest()
            note = "" if so_far is None else f"; the largest to pass a trial is {so_far}"
            click.echo(f"stopped{note}", err=True)
            raise
        done[value] = done[None] = trial
        answer = Report(_core.with_fit(trial.report, None, None, False))["fit"]
        fits = "fits, to its end" if answer["complete"] else "fits"
        click.echo({True: fits, False: "does not fit", None: "no answer"}[answer["fits"]], err=True)
        if answer["fits"] is None:
            click.echo(trial.end_of_log(), err=True)
            return trial
        searcher.record(value, is_full, trial.report)
    return done[searcher.largest()]


def _conclude(trial: Trial, trials: Trials, searcher: _core.Search | None) -> Report:
    report, unbounded = trial.report, None
    if (steps := _core.steps_to_measure_need(report)) is not None:
        click.echo("memgauge: it does not fit; measuring how much it needs", err=True)
        unbounded = trials.run_without_limit(trial, steps).report
    trials.stop_forking()
    if not (unbounded and _core.exceeds_any_setting(report, unbounded)) and find_cure(report):
        report = _core.load(trial.folder, None)
    largest = searcher.largest() if searcher and searcher.next() is None else None
    was_refused = any(kind != "run" for kind, *_ in trial.withheld)
    return Report(_core.with_fit(report, unbounded, largest, was_refused))


def _show(report: Report, withheld: guard.Withheld, gpu: str, as_json: bool) -> None:
    if as_json:
        fields = report.to_dict()
        fields["fit"]["withheld"] = [
            {"kind": kind, "target": target, "program": sender, "count": count}
            for (kind, target, sender), count in withheld.items()
        ]
        click.echo(json.dumps(fields, indent=2))
        return
    from memgauge.render.fit import fit_lines
    from memgauge.render.rows import print_lines

    print_lines(fit_lines(report, withheld, gpu))
