"""What a launcher's own options say about a job."""

from __future__ import annotations

import os
from collections.abc import Sequence

_FLAGS = ("--standalone", "--module", "-m", "--no-python", "--run-path", "--virtual-local-rank")
_NODE_COUNTS = ("--nnodes", "--num-machines")
_MEETING_PLACE = (
    "--rdzv-id",
    "--rdzv-endpoint",
    "--master-addr",
    "--master-port",
    "--main-process-ip",
    "--main-process-port",
)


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


def job_id(command: Sequence[str]) -> str | None:
    """The same on each node of a `torchrun` or `accelerate launch` that has several."""
    options: dict[str, str] = {}
    for word, following in zip(command, [*command[1:], ""], strict=True):
        name, equals, value = word.partition("=")
        options.setdefault(name.replace("_", "-"), value if equals else following)
    if all(options.get(name, "1") in ("1", "1:1") for name in _NODE_COUNTS):
        return None
    import zlib

    # Arguments stay out of recordings.
    place = ascii([options.get(name) for name in _MEETING_PLACE])
    return f"{zlib.crc32(place.encode()):08x}"
