"""What a launcher's own options say about a job."""

from __future__ import annotations

from collections.abc import Sequence

_NODE_COUNTS = ("--nnodes", "--num-machines")
_MEETING_PLACE = (
    "--rdzv-id",
    "--rdzv-endpoint",
    "--master-addr",
    "--master-port",
    "--main-process-ip",
    "--main-process-port",
)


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
