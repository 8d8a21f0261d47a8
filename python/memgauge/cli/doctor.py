"""`memgauge doctor`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from memgauge import _core

if TYPE_CHECKING:
    from memgauge.cli.checks import Check

_SECONDS_PER_GROUP = 120
_STYLES = {"ok": "green", "absent": "yellow", "FAULT": "bold red"}


@click.command()
def doctor() -> int:
    """Try what memgauge needs on this machine, and say why anything does not work.

    Exits 1 if something that should work does not.

    \b
    Example:
      memgauge doctor
    """
    from rich.text import Text

    from memgauge.render.rows import print_lines
    from memgauge.render.text import printable

    faulty = False
    for status, name, detail in _all_checks():
        faulty |= status == "FAULT"
        line = Text.assemble((status.ljust(8), _STYLES[status]), name.ljust(16), printable(detail))
        print_lines([line])
    return int(faulty)


def _all_checks() -> Iterator[Check]:
    from memgauge.cli.virtual import gpu_environment

    yield from _run_group("host", dict(os.environ))
    yield from _run_group("torch", dict(os.environ))
    if _core.is_portable:
        yield "absent", "Virtual GPU", "it needs Linux"
        return
    virtual = gpu_environment("H100", None, 1)
    virtual.pop("CUDA_VISIBLE_DEVICES", None)
    yield from _run_group("virtual", virtual)


def _run_group(group: str, environment: dict[str, str]) -> Iterator[Check]:
    """In a process of its own, so that a crash or a hung driver is a result too."""
    import json
    import subprocess

    command = [sys.executable, "-m", "memgauge.cli.checks", group]
    try:
        done = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_PER_GROUP,
            check=False,
        )
    except subprocess.TimeoutExpired:
        yield "FAULT", group, f"no answer within {_SECONDS_PER_GROUP} s"
        return
    for line in done.stdout.splitlines():
        if line.startswith('["'):
            yield tuple(json.loads(line))
    if done.returncode != 0:
        last_words = done.stderr.strip().rpartition("\n")[2]
        yield "FAULT", group, f"the check ended with status {done.returncode}: {last_words}"
