"""Takes a launcher off a command, so that `fit` can run one rank for all."""

from __future__ import annotations

import os
from collections.abc import Sequence

_FLAGS = ("--standalone", "--module", "-m", "--no-python", "--run-path", "--virtual-local-rank")


def without_torchrun(command: Sequence[str]) -> tuple[tuple[str, ...], int | None]:
    """The program and the number of ranks. Any other command is returned as it is."""
    words = list(command)
    if os.path.basename(words[0]).startswith("python"):
        del words[0]
    if words[:2] == ["-m", "torch.distributed.run"]:
        del words[:2]
    elif words and os.path.basename(words[0]) == "torchrun":
        del words[0]
    else:
        return tuple(command), None
    options = {}
    while words and words[0].startswith("-"):
        name, equals, value = words.pop(0).partition("=")
        name = name.replace("_", "-")
        options[name] = value if equals or name in _FLAGS or not words else words.pop(0)
    counts = [options.get(name, "1").split(":")[-1] for name in ("--nnodes", "--nproc-per-node")]
    if not words or not all(count.isdecimal() and int(count) for count in counts):
        return tuple(command), None
    module = ["-m"] if options.keys() & {"--module", "-m"} else []
    return (*module, *words), int(counts[0]) * int(counts[1])
