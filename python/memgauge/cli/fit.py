"""`memgauge fit`."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence

import click

from memgauge import Report, _core, _metadata
from memgauge.cli import guard, program, virtual
from memgauge.cli.options import (
    RunsProgram,
    allow_host_option,
    capacity_option,
    gpu_option,
    program_argument,
)
from memgauge.cli.replay import find_cure
from memgauge.cli.trials import Interrupted, Setup, Trial, Trials
from memgauge_startup import launchers

_PLACEHOLDER = "{}"
_RANGE = r"([0-9]{1,12})\.\.([0-9]{1,12})"
_LOG_LINES_SHOWN = 15


def _parse_range(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if (limits := re.fullmatch(_RANGE, text)) is None:
        raise click.BadParameter(f"{text!r} is not a range; write one like 1..512")
    return int(limits[1]), int(limits[2])


@click.command(cls=RunsProgram)
@gpu_option
@capacity_option
@click.option(
    "--count",
    metavar="N",
    type=click.IntRange(1, 16),
    help="How many GPUs the machine has. Default: as many as CMD asks for.",
)
@click.option(
    "--world-size", metavar="N", type=click.IntRange(1, 1 << 20), help="Run as one rank of N."
)
@click.option(
    "--rank", metavar="R", type=click.IntRange(0), default=0, help="Which rank. Default: 0."
)
@click.option("--steps", metavar="N", type=click.IntRange(1, 1 << 60), help="Stop after N steps.")
@click.option(
    "--seconds",
    metavar="N",
    type=click.FloatRange(0, 1e7, min_open=True),
    help="Stop after this long. Default: 60 seconds after the first step.",
)
@click.option(
    "--download-weights",
    is_flag=True,
    help="Download and initialise weights in full. By default only their shapes are fetched.",
)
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
@allow_host_option
@program_argument
def fit(
    gpu: str,
    capacity: int | None,
    count: int | None,
    world_size: int | None,
    rank: int,
    steps: int | None,
    seconds: float | None,
    download_weights: bool,
    search: tuple[int, int] | None,
    output: str | None,
    as_json: bool,
    allowed_hosts: tuple[str, ...],
    command: tuple[str, ...],
) -> int:
    """Will CMD fit on a GPU? It runs unchanged on a virtual one, and its writes are discarded.

    It needs PyTorch's CUDA build, and no GPU. Exit 0: it fits. 1: it does not. 2: no answer.

    \b
    Examples:
      memgauge fit --gpu A100-40 train.py --batch 32
      memgauge fit --gpu L4 --search 1..512 train.py --batch {}
      memgauge fit --world-size 8 train_fsdp.py
      memgauge fit accelerate launch --config_file fsdp.yaml train.py
    """
    command, world_size, per_node = _one_rank(command, count, world_size, rank)
    arguments = program.resolve(command)
    _refuse_misplaced_options(command)
    if search is not None and not any(_PLACEHOLDER in argument for argument in arguments):
        raise _core.Error("--search needs {} in the command, as in: train.py --batch {}")
    searcher = None if search is None else _core.Search(*search, steps)
    if arguments[0] == sys.executable and (reason := virtual.missing_torch()):
        raise _core.Error(reason)
    guard.refuse_if_unsafe(arguments)
    gpu = _core.find_gpu(_metadata.encodable(gpu))
    virtual.gpu_environment(gpu, capacity, 1)  # Refuses a wrong capacity before a folder is made.
    _warn_if_larger_than_card(gpu, capacity)
    name = _metadata.encodable(program.short_name(command))
    kept = None if output is None else _core.prepare_run_folder(output, name, None)
    try:
        with virtual.scratch_folder() as scratch, contextlib.ExitStack() as stack:
            setup = Setup(
                gpu, count, seconds, world_size, per_node, rank, allowed_hosts, download_weights
            )
            trials = Trials(scratch, setup)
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
    described = f"{gpu} with {_core.format_size(capacity)}" if capacity else gpu
    _show(report, trial.withheld, described, as_json)
    return {True: 0, False: 1, None: 2}[report["fit"]["fits"]]


def _one_rank(
    command: tuple[str, ...], count: int | None, world_size: int | None, rank: int
) -> tuple[tuple[str, ...], int | None, int]:
    """Its command, the world size, and how many ranks a node has."""
    per_node = min(world_size or 1, count or launchers.GPUS_PER_NODE)
    if (launch := launchers.read_launch(command, count or per_node)) is not None:
        if world_size in (None, launch.nodes * launch.per_node):
            world_size, per_node = launch.nodes * launch.per_node, launch.per_node
        command = launch.command_for(rank % per_node)
    if world_size is not None and rank >= world_size:
        raise _core.Error(f"--rank {rank} is not among {world_size} ranks, which count from 0")
    if world_size is None and rank > 0 and command[0].endswith(".py"):
        raise _core.Error("--rank needs --world-size, or a launcher such as torchrun in CMD")
    return command, world_size, per_node


def _refuse_misplaced_options(command: Sequence[str]) -> None:
    """A script that ignores `--gpu L4` would be said to fit, on another GPU."""
    source_of = click.get_current_context().get_parameter_source
    for word, following in zip(command, [*command[1:], ""], strict=True):
        option, equals, value = word.partition("=")
        value = value if equals else following
        is_ours = (option == "--gpu" and _core.mentions_gpu(_metadata.encodable(value))) or (
            option == "--search" and re.fullmatch(_RANGE, value)
        )
        if is_ours and source_of(option[2:]) is click.core.ParameterSource.DEFAULT:
            typed = shlex.join([word] if equals else [word, value])
            raise _core.Error(
                f"{typed} would go to your program; put it first: memgauge fit {typed} CMD"
            )


def _warn_if_larger_than_card(gpu: str, capacity: int | None) -> None:
    """`--gpu L4 --capacity 24GB` is the size on the box, and would fit what a real L4 cannot."""
    card = _core.virtual_gpu_environment(gpu, None, 1)
    room = int(card["MEMGAUGE_VIRTUAL_TOTAL"]) - int(card["MEMGAUGE_VIRTUAL_CONTEXT"])
    source = click.get_current_context().get_parameter_source("gpu")
    if source is not click.core.ParameterSource.DEFAULT and (capacity or 0) > room:
        click.echo(
            f"memgauge: a real {gpu} gives PyTorch only {_core.format_size(room)}; "
            "leave out --capacity to try that",
            err=True,
        )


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
            with open(trial.log, "rb") as log:
                log.seek(max(os.path.getsize(trial.log) - 8192, 0))
                click.echo(b"".join(log.readlines()[-_LOG_LINES_SHOWN:]), err=True)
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
