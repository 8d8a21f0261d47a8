"""The result of `memgauge replay`, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from memgauge._core import format_size as size
from memgauge.render.rows import row


def replay_lines(result: dict[str, Any]) -> Iterator[Text]:
    trials = result["trials"]
    room = "no limit" if result["capacity"] is None else size(result["capacity"])
    if result["faithful"]:
        title = ("FAITHFUL", "bold green"), "  with its own settings, the replay matches the run"
    else:
        recorded = size(result["recorded_peak_reserved"])
        title = (
            ("UNFAITHFUL", "bold yellow"),
            f"  the replay differs from the run ({recorded} reserved)",
        )
    yield Text.assemble(*title)
    yield row("Device", f"{result['device']}, with {room}")
    for position, trial in enumerate(trials):
        settings = (trial["conf"] or "default settings") + ("" if position else " (as recorded)")
        yield row(
            "fits" if trial["fits"] else "fails",
            f"{size(trial['peak_reserved']):>9} reserved  {settings}",
        )
    if result["ended_in_failure"]:
        cure = next((trial["conf"] for trial in trials[1:] if trial["fits"]), None)
        if cure is not None and not trials[0]["fits"]:
            yield row("Fix", f"PYTORCH_CUDA_ALLOC_CONF={cure}")
        yield row(
            "Caveat", "the recording ends at the failed allocation, so later steps were not tested"
        )
    if not result["starts_empty"]:
        yield row(
            "Caveat",
            "earlier steps were not recorded, so the other settings may look better than they are",
        )
