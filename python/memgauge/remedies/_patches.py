"""The difference between a file and its edited text."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memgauge.remedies._source import Source


def patch(path: str, content: bytes) -> bytes:
    """For `patch -p1` in the current folder."""
    name = os.fsencode(os.path.relpath(path))
    before, after = (each.splitlines(keepends=True) for each in (Path(path).read_bytes(), content))
    lines = difflib.diff_bytes(
        difflib.unified_diff, before, after, b"a/%s\t" % name, b"b/%s\t" % name
    )
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def changed_lines(source: Source, text: str) -> Iterator[dict[str, Any]]:
    """Each run of them, with a line of context. A line begins with `-`, `+` or a blank."""
    old, new = (
        [line.decode().rstrip() for line in lines]
        for lines in (source.lines, text.encode().splitlines())
    )
    for run in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(1):
        lines = []
        for kind, a, b, c, d in run:
            lines += [f"{' ' if kind == 'equal' else '-'} {each}" for each in old[a:b] if each]
            lines += [f"+ {each}" for each in new[c:d] if each and kind != "equal"]
        yield {"file": source.path, "line": run[0][1] + 1, "text": lines}
