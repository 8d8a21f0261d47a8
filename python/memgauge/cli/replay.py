"""`memgauge replay`, and the replays that follow an out-of-memory error."""

from __future__ import annotations

import contextlib
import os
import sys

import click

from memgauge import _core
from memgauge.cli import virtual
from memgauge.cli.options import Size, run_argument
from memgauge.cli.progress import read_run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NO_LIMIT = 1 << 40
# They would change the allocator, or have the replay recorded.
_UNWANTED = ("PYTORCH_", "CUDA_VISIBLE", "MEMGAUGE_RUN", "MEMGAUGE_FIT", "MEMGAUGE_VIRTUAL_OTHER")


def _trial(
    plan: _core.ReplayPlan, settings: str, capacity: int | None, seconds: float | None = None
) -> dict[str, Any]:
    import json
    import subprocess

    environment = virtual.gpu_environment("H100", min(capacity or _NO_LIMIT, _NO_LIMIT), 1)
    environment = {k: v for k, v in environment.items() if not k.startswith(_UNWANTED)}
    environment |= {"PYTORCH_CUDA_ALLOC_CONF": settings, "MEMGAUGE_HOOKS": "none"}
    start = "rebuilt" if settings == plan.settings[0] else "packed"
    recording = os.path.abspath(plan.recording)
    try:
        done = subprocess.run(
            [sys.executable, "-m", "memgauge._replay_trial", recording, plan.device, start],
            env=environment,
            cwd="/",  # The user's own modules must not stand in for the ones that it imports.
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise _core.Error("the replay took too long") from None
    if done.returncode != 0:
        causes = [line.strip() for line in done.stderr.splitlines() if "what():" in line]
        causes = causes or done.stderr.strip().splitlines()[-1:] or ["it crashed"]
        raise _core.Error(f"cannot replay with {settings!r}: {causes[0]}")
    passed, last_failed, failed_again, step, empty, peak = json.loads(done.stdout.splitlines()[-1])
    return {
        "conf": settings,
        "fits": plan.is_cured(passed, last_failed),
        "peak_reserved": peak,
        "fail_step": step,
        "starts_empty": empty,
        "same_as_run": plan.is_reproduced(passed, failed_again, peak),
    }


def find_cure(report: _core.Report) -> bool:
    """If the verdict calls for it, tries settings and saves the result beside the recording."""
    if not _core.awaits_replay(report) or virtual.missing_torch():
        return False
    click.echo("memgauge: replaying the run under other allocator settings", err=True)
    with contextlib.suppress(_core.Error, KeyboardInterrupt):
        plan = _core.plan_replay(report)

        def run(settings: str, seconds: float) -> tuple[bool, bool]:
            trial = _trial(plan, settings, plan.usable_capacity, seconds)
            return trial["same_as_run"], trial["fits"]

        _core.find_and_save_cure(plan, run)
        return True
    return False


@click.command()
@run_argument
@click.option(
    "--conf",
    metavar="SETTINGS",
    multiple=True,
    help="A value of PYTORCH_CUDA_ALLOC_CONF to try instead of the usual ones. Repeatable.",
)
@click.option(
    "--capacity", type=Size(), help="What the allocator may have. Default: as in the run."
)
@click.option("--json", "as_json", is_flag=True, help="Print the trials as JSON.")
def replay(run: str, conf: tuple[str, ...], capacity: int | None, as_json: bool) -> None:
    """Repeat RUN's allocations with other settings of PyTorch's allocator. No GPU is needed.

    RUN is a run's folder, one of its .mgr files, or a PyTorch snapshot.

    \b
    Examples:
      memgauge replay out/
      memgauge replay snapshot.pickle --capacity 24GiB --conf max_split_size_mb:256
    """
    plan = _core.plan_replay(read_run(run))
    if reason := virtual.missing_torch():
        raise _core.Error(reason)
    settings = [plan.settings[0], *(conf or plan.settings[1:])]
    trials: list[dict[str, Any]] = []
    # Last first, so that a mistake in --conf costs little time.
    for each in reversed(settings):
        if sys.stderr.isatty():
            click.echo(
                f"\rmemgauge: replay {len(trials) + 1} of {len(settings)}\r", nl=False, err=True
            )
        trials.insert(0, _trial(plan, each, capacity or plan.usable_capacity))
    # Only the run's own capacity can show whether it is reproduced.
    check = (
        trials[0]
        if capacity in (None, plan.usable_capacity)
        else _trial(plan, settings[0], plan.usable_capacity)
    )
    result = {
        "faithful": check["same_as_run"],
        "device": plan.device,
        "capacity": capacity or plan.usable_capacity,
        "recorded_peak_reserved": plan.peak_reserved,
        "ended_in_failure": plan.ended_in_failure,
        "starts_empty": check["starts_empty"],
        "trials": [
            {key: trial[key] for key in ("conf", "fits", "peak_reserved", "fail_step")}
            for trial in trials
        ],
    }
    if as_json:
        import json

        click.echo(json.dumps(result, indent=1))
    else:
        from memgauge.render.replay import replay_lines
        from memgauge.render.rows import print_lines

        print_lines(replay_lines(result))
