"""`memgauge.stage` and `memgauge.step`."""

from __future__ import annotations

from memgauge import _core, _counters, _facts, _torch
from memgauge._devices import device_name, has_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])


class StageFigures:
    """One device over one stage, in bytes. All but `retained` are absolute."""

    __slots__ = ("begin", "end", "peak", "peak_reserved")

    def __init__(self, begin: int, end: int, peak: int, peak_reserved: int | None) -> None:
        self.begin = begin
        self.end = end
        self.peak = peak
        self.peak_reserved = peak_reserved

    @property
    def retained(self) -> int:
        return self.end - self.begin

    def __repr__(self) -> str:
        return (
            f"StageFigures(begin={self.begin}, end={self.end}, peak={self.peak}, "
            f"peak_reserved={self.peak_reserved})"
        )


class Stage:
    """A measured stretch of the program. Index it by device, during or after."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a stage needs a name, as in memgauge.stage("eval")')
        self.name = name
        self._open: list[int] = []
        self._last: dict[str, tuple[int, int, int, int | None]] | None = None

    def __enter__(self) -> Stage:
        # A compiled graph has no place for an edge, and making one would break the graph.
        if not _torch.is_compiling():
            _counters.refresh_if_due(reset_peaks=True)
            self._open.append(_core.begin_stage(_facts.encodable(self.name)))
        return self

    def __exit__(self, *_exception: object) -> None:
        if not _torch.is_compiling() and self._open:
            _counters.refresh_if_due()
            self._last = _core.end_stage(self._open.pop())

    def __call__(self, function: Function) -> Function:
        from memgauge._decorate import measured

        return measured(function, lambda: Stage(self.name))

    def _figures(self) -> dict[str, tuple[int, int, int, int | None]]:
        if self._open:
            _counters.refresh_if_due()
            return _core.peek_stage(self._open[-1])
        if self._last is None:
            raise RuntimeError(f"stage {self.name!r} has not run outside torch.compile")
        return self._last

    def __getitem__(self, device: object) -> StageFigures:
        name = device_name(device)
        return StageFigures(*self._figures().get(name, (0, 0, 0, 0 if has_cache(name) else None)))

    def __iter__(self) -> Iterator[str]:
        """The devices that have been used."""
        return iter(self._figures())

    def __repr__(self) -> str:
        ran = self._open or self._last is not None
        figures = {name: StageFigures(*row) for name, row in self._figures().items()} if ran else {}
        return f"Stage({self.name!r}, {figures})"


def stage(name: str) -> Stage:
    """Measure a `with` block, or as a decorator, each call of a function. Stages nest."""
    return Stage(name)


def step() -> None:
    """Mark the end of a step. From the first call on, optimizers no longer count steps."""
    if not _torch.is_compiling():
        _core.mark_step()
        _counters.refresh_if_due()
