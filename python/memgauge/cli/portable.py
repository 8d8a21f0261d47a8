"""The portable build's supervisor. It watches no machine, and hands on only SIGTERM."""

from __future__ import annotations

import os
import signal
import subprocess

from memgauge import _core


def supervise(
    arguments: list[str], environment: dict[str, str], folder: os.PathLike[str]
) -> tuple[int | None, int | None]:
    exit_file = _core.ExitFile(folder)
    with subprocess.Popen(arguments, env=environment) as command:
        # The terminal sends Ctrl-C to the command itself.
        on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: command.terminate())
        status = command.wait()
    signal.signal(signal.SIGINT, on_interrupt)
    ending = (status, None) if status >= 0 else (None, -status)
    exit_file.write(*ending)
    return ending
