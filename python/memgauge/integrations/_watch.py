"""Measures a stretch of a program without naming a stage."""

from __future__ import annotations

from memgauge import _core, _counters
from memgauge._stage import Figures


class Watch:
    """Starts at once. Several may overlap, and one that is dropped ends itself."""

    def __init__(self, *, host: bool = False) -> None:
        _counters.stage_begins(reset_peaks=True)
        self._id: int | None = _core.begin_watch(host)
        self._last = Figures({})

    def peek(self) -> Figures:
        if self._id is not None:
            _counters.refresh()
            self._last = Figures(_core.peek_stage(self._id))
        return self._last

    def stop(self) -> Figures:
        _counters.refresh()
        self._end()
        return self._last

    def _end(self) -> None:
        watch, self._id = getattr(self, "_id", None), None
        if watch is not None:
            self._last = Figures(_core.end_stage(watch))
            _counters.stage_ended()

    def __del__(self) -> None:
        if _core is not None and _counters is not None:  # The interpreter may be ending.
            self._end()

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """It means nothing in another process, so what holds it is copied with None instead."""
        return type(None), ()
