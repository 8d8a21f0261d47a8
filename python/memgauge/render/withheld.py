"""What a dry run kept the program from sending, for a terminal."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from rich.text import Text

from memgauge.render.rows import row

_MOST_LINES = 20
_WORDING = {
    "connection": "a connection to {} by {}",
    "program": "all writes and connections of {}, a program that memgauge cannot look into",
    "run": "a {} run",
}


def withheld_lines(withheld: Mapping[tuple[str, ...], int]) -> Iterator[Text]:
    label = "Blocked"
    for (kind, target, sender), count in itertools.islice(withheld.items(), _MOST_LINES):
        what = _WORDING[kind].format(target, sender) if kind in _WORDING else f"{kind} {target}"
        yield row(label, what if count == 1 else f"{what} ({count:,} times)")
        label = ""
    if len(withheld) > _MOST_LINES:
        yield row(
            "", f"and {len(withheld) - _MOST_LINES:,} more; `memgauge fit --json` lists them all"
        )
    if any(kind not in ("program", "run") for kind, *_ in withheld):
        yield row("", "If the program needs a host, --allow-host HOST opens it, for uploads too.")
