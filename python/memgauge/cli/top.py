"""`memgauge top`."""

from __future__ import annotations

import os
import sys

import click

from memgauge import Report, _core
from memgauge.cli.options import PATH
from memgauge.cli.progress import read_run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rich.text import Text


class _Watch:
    """Follows the run that is named, or else the first that is found running."""

    def __init__(self, run: str | None, *, machine_only: bool, is_patient: bool) -> None:
        self.run = run
        self._is_patient = is_patient
        self._is_found = run is None
        self._machine_only = machine_only
        self._machine = _core.MachineView()
        self._follower = None if run is None else _core.Follower(os.path.expanduser(run), False)
        self._report: Report | None = None
        self._other_jobs = 0

    def _has_begun(self) -> bool:
        path = os.path.expanduser(self.run or "")
        return (
            bool(set(os.listdir(path)) - {"job"}) if os.path.isdir(path) else os.path.exists(path)
        )

    def look(self) -> bool:
        """False once the job has ended."""
        if self._follower is None and not self._machine_only:
            jobs = self._machine.running_jobs()
            if jobs:
                self.run, self._other_jobs = os.fspath(jobs[0]), len(jobs) - 1
                self._follower = _core.Follower(self.run, False)
        if self._follower is None:
            return True
        if self._is_patient and self._report is None and not self._has_begun():
            return True
        self._report = Report(self._follower.look())
        return self._report.outcome == "running"

    def lines(self, width: int, height: int | None) -> list[Text]:
        from memgauge.render.live import job_lines, machine_lines

        if self._report is None:
            why = self._machine.why_no_gpu()
            state = f"waiting for {self.run}" if self.run else "no job is running under memgauge"
            return machine_lines(
                self._machine.pools(), why, width, "" if self._machine_only else state
            )
        found = self.run if self._is_found else None
        return job_lines(self._report, width, height, found=found, other_jobs=self._other_jobs)


class _ProcessWatch:
    """Follows a process that is not recorded, from outside."""

    def __init__(self, pid: int, sight: _core.ProcessSight) -> None:
        self._pid = pid
        self._machine = _core.MachineView()
        self.sight = sight

    def look(self) -> bool:
        """False once it has ended."""
        sight = self._machine.look_at(self._pid)
        self.sight = sight or self.sight
        return sight is not None

    def lines(self, width: int, _height: int | None) -> list[Text]:
        from memgauge.render.live import process_lines

        return process_lines(self._pid, self.sight, self._machine.why_no_gpu(), width)


def _choose_watch(
    run: str | None, *, machine_only: bool, is_patient: bool
) -> _Watch | _ProcessWatch:
    is_number = run is not None and run.isdecimal() and not os.path.exists(run)
    if (
        is_number
        and (pid := int(run or "")) < 1 << 31
        and (sight := _core.MachineView().look_at(pid))
    ):
        if sight.recording is None:
            return _ProcessWatch(pid, sight)
        run = os.fspath(sight.recording)
    elif is_number:
        raise _core.Error(
            f"there is no process {run}; to wait for a run of that name, write ./{run}"
        )
    return _Watch(run, machine_only=machine_only, is_patient=is_patient)


@click.command()
@click.argument("run", metavar="[RUN | PID]", type=PATH, required=False)
@click.option("--machine", is_flag=True, help="Show the GPUs and the host even if a job runs.")
@click.option("--once", is_flag=True, help="Print one view and exit, as in a pipe.")
@click.option(
    "--interval",
    metavar="SECONDS",
    type=click.FloatRange(0.1, 3600),
    default=1,
    help="Time between looks. Default: 1.",
)
def top(run: str | None, machine: bool, once: bool, interval: float) -> None:
    """Watch a running job, or the machine's GPUs and host while there is none.

    Without RUN or PID it follows the newest job on this machine. When the job ends it prints the
    report. Press q to leave.

    \b
    Examples:
      memgauge top
      memgauge top 48213
      memgauge top /shared/runs/job-4711
    """
    from rich.console import Console

    from memgauge.cli.screen import show_live
    from memgauge.render.rows import print_lines
    from memgauge.render.terminal import report_lines

    if machine and run is not None:
        raise _core.Error("give RUN or --machine, not both")
    if not interval > 0:
        raise _core.Error("--interval is not a number")
    console = Console()
    is_live = sys.stdout.isatty() and not (once or console.is_dumb_terminal)
    watch = _choose_watch(run, machine_only=machine, is_patient=is_live)
    if watch.look():
        if not is_live:
            print_lines(watch.lines(console.width if sys.stdout.isatty() else 120, None))
            return
        if show_live(console, watch.lines, watch.look, interval) == "left":
            return
    if isinstance(watch, _ProcessWatch):
        click.echo(f"process {run} has ended")
    else:
        print_lines(report_lines(Report(read_run(watch.run or ""))))
