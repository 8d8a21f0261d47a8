"""`memgauge shrink`."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shutil
from pathlib import Path
from typing import Any

import click

from memgauge import Report, _core
from memgauge.cli import program, virtual
from memgauge.cli.dry_run import DryRun, dry_run_options, prepare
from memgauge.cli.options import RunsProgram
from memgauge.cli.trials import IMPORTS_VARIABLE, Interrupted, Trial, Trials, Variation

_MOST_JOBS = 8


@click.command(cls=RunsProgram)
@dry_run_options
@click.option(
    "--skip",
    "unwanted",
    metavar="CHANGE",
    type=click.Choice([each.name for each in _core.Remedy]),
    multiple=True,
    help="Do not try this change, such as shard or autocast. May be repeated.",
)
@click.option(
    "--jobs",
    metavar="N",
    type=click.IntRange(1, 64),
    help="How many trials run at once. Default: as many as the cores and the RAM allow, up to 8.",
)
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(readable=False),
    help="Keep the recording, a page, and a patch for each change.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def shrink(
    unwanted: tuple[str, ...], jobs: int | None, output: str | None, as_json: bool, **options: Any
) -> int:
    """What would make CMD fit? Each change is tried on a virtual GPU. Your files stay as they are.

    Exit 0: there is a plan, or it fits already. 1: no plan. 2: no answer.

    \b
    Examples:
      memgauge shrink --gpu L4 train.py --batch 32
      memgauge shrink --gpu A100-40 -o out/ train.py && patch -p1 < out/plan.patch
    """
    dry_run = prepare(**options)
    kept = None if output is None else _core.prepare_run_folder(output, dry_run.name, None)
    try:
        with virtual.scratch_folder() as scratch:
            baseline, result, interruption = _measure(dry_run, scratch, jobs, unwanted)
            report = Report(baseline.report)
            if kept is not None:
                _keep(kept, baseline, result)
    except Interrupted as early:
        click.echo("memgauge: interrupted, so there is no answer", err=True)
        return program.end_as(None, early.signal)
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        from memgauge.render.rows import print_lines
        from memgauge.render.shrink import shrink_lines

        print_lines(shrink_lines(result, report, baseline.withheld, kept))
    if interruption is not None:
        return program.end_as(None, interruption.signal)
    return {True: 0, False: 0 if result["plan"] else 1, None: 2}[result["baseline"]["fits"]]


def _measure(
    dry_run: DryRun, scratch: str, jobs: int | None, unwanted: tuple[str, ...]
) -> tuple[Trial, dict[str, Any], Interrupted | None]:
    # Other commands should not pay for these imports.
    from memgauge.cli.lanes import Lanes, raise_on_signals
    from memgauge.cli.shrink_result import result_of, without_answer
    from memgauge.cli.shrink_search import NoAnswer, Search, fit_of

    raise_on_signals()
    click.echo("memgauge: running it unchanged", err=True)
    trials, imports = Trials(scratch, dry_run.setup, surveys=True), f"{scratch}/imports"
    baseline = trials.run(
        dry_run.arguments,
        dry_run.capacity,
        dry_run.steps,
        variation=Variation(variables={IMPORTS_VARIABLE: imports}),
        shows_progress=True,
    )
    gpu, interruption = dry_run.describe_gpu(), None
    try:
        if (answer := fit_of(baseline)["fit"])["fits"] is None:
            raise NoAnswer(answer["summary"], baseline)
        room = _core.most_trials_at_once(baseline.report, _core.available_memory())
        count = jobs or min(len(os.sched_getaffinity(0)), room, _MOST_JOBS)
        setup = dataclasses.replace(dry_run.setup, count=trials.gpus)
        with contextlib.closing(Lanes(count, setup, dry_run.arguments, imports)) as lanes:
            search = Search(dry_run, baseline, lanes, unwanted)
            try:
                search.run()
            except Interrupted as caught:
                if search.findings is None:
                    raise
                interruption = caught
    except NoAnswer as no_answer:
        click.echo(no_answer.log, err=True, nl=False)
        return baseline, without_answer(gpu, str(no_answer)), None
    assert search.findings is not None
    return baseline, result_of(search.findings, gpu, is_complete=not interruption), interruption


def _keep(folder: Path, baseline: Trial, result: dict[str, Any]) -> None:
    from memgauge.render.html import page

    shutil.copytree(baseline.folder, folder, dirs_exist_ok=True)
    files = {
        "shrink.json": json.dumps(result, indent=2).encode(),
        "report.html": page(Report(_core.load(folder, None)), shrink=result).encode(
            errors="replace"
        ),
    }
    tried = {each["change"]: each for each in result["remedies"]}
    for name, each in (tried | {each: result[each] for each in ("plan", "safer", "best")}).items():
        if each and each["patch"]:
            files[f"{name}.patch"] = os.fsencode(each["patch"])
    for name, content in files.items():
        _core.write_file(folder / name, content, True)
