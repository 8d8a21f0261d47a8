"""Labelled lines, and printing them."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from memgauge.render.text import printable

LABEL_WIDTH = 10


def row(label: str, text: str, code: str = "") -> Text:
    """Source code may be cut to fit a terminal, so it goes last and apart."""
    line = Text.assemble((printable(label).ljust(LABEL_WIDTH - 1) + " ", "bold"), printable(text))
    if code:
        line.append("  " + printable(code), style="dim")
        line.no_wrap, line.overflow = True, "ellipsis"
    return line


def shrink_row(arguments: Sequence[str]) -> Text:
    command = shlex.join(["memgauge", "shrink", *arguments])
    return row("Next", f"to find what makes it fit, run: {command}")


class _Console(Console):
    """Rich's console, as memgauge's output needs it."""

    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which means that a check has tripped."""
        raise BrokenPipeError


def print_lines(lines: Iterable[Text], *, stderr: bool = False) -> None:
    console = _Console(stderr=stderr)
    for line in lines:
        if line.no_wrap and console.is_terminal:
            line.truncate(console.width, overflow="ellipsis")
        console.print(line, soft_wrap=True)
