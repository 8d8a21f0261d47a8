"""A full-screen view that follows the terminal's size, and restores the terminal afterwards."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import Literal

from rich.console import Console, Group
from rich.text import Text

_TICK_SECONDS = 0.1
_STDIN = 0


@contextlib.contextmanager
def _single_keys() -> Iterator[list[int]]:
    """Gives the descriptors from which keys can be read."""
    if sys.platform == "win32":
        yield []
        return
    import termios
    import tty

    try:
        saved = termios.tcgetattr(_STDIN)
    except termios.error:
        yield []
        return
    tty.setcbreak(_STDIN)
    try:
        yield [_STDIN]
    finally:
        with contextlib.suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(_STDIN, termios.TCSAFLUSH, saved)


def show_live(
    console: Console,
    lines: Callable[[int, int], list[Text]],
    look: Callable[[], bool],
    interval: float,
) -> Literal["left", "ended"]:
    """Draws `lines(width, height)` after each `look`, until that is false or the user leaves."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with contextlib.suppress(KeyboardInterrupt), _single_keys() as keys, console.screen() as screen:
        due, drawn = time.monotonic() + interval, None
        while True:
            if time.monotonic() >= due:
                if not look():
                    return "ended"
                due, drawn = time.monotonic() + interval, None
            # Rich would go by an exported COLUMNS, which a resize leaves stale.
            columns, rows = os.get_terminal_size(sys.stdout.fileno())
            if (size := (columns or 80, rows or 24)) != drawn:
                width, height = console.size = drawn = size
                shown = [*lines(width, height - 1)[: height - 1], Text("q leaves", style="dim")]
                screen.update(Group(*shown))
            if not keys:
                time.sleep(_TICK_SECONDS)
                continue
            is_typed = select.select(keys, [], [], _TICK_SECONDS)[0]
            if is_typed and b"q" in (os.read(_STDIN, 64).lower() or b"q"):
                break
    return "left"
