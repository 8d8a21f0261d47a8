"""A progress bar that appears only on a terminal, and only once the wait is noticeable."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from memgauge import _core

_QUIET_SECONDS = 0.5


def _start_bar(label: str, stack: contextlib.ExitStack) -> Callable[[float], None]:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=1)
    stack.enter_context(bar)
    return lambda fraction: bar.update(task, completed=fraction)


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float], None] | None]:
    """Gives what to call with the fraction that is done."""
    due = time.monotonic() + _QUIET_SECONDS
    update = None
    with contextlib.ExitStack() as stack:

        def tell(fraction: float) -> None:
            nonlocal update
            if time.monotonic() >= due:
                update = update or _start_bar(label, stack)
                update(fraction)

        yield tell if sys.stderr is not None and sys.stderr.isatty() else None


def read_run(run: str, *, this_host_only: bool = False) -> _core.Report:
    load = _core.load_this_host if this_host_only else _core.load
    with progress("Reading") as tell:
        return load(os.path.expanduser(run), tell)
