"""`memgauge.stage` and `memgauge.step`."""

from __future__ import annotations

from _contextvars import ContextVar

from memgauge import _core, _counters, _metadata, _release, _torch
from memgauge._devices import HOST_DEVICES, device_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

# Each asyncio task has its own.
_task_stages: ContextVar[tuple[int, ...]] = ContextVar("memgauge stages", default=())


class StageFigures:
    """One device over one stage, in bytes. All but `retained` are absolute."""

    __slots__ = ("begin", "end", "peak", "peak_active", "peak_reserved")

    def __init__(
        self, begin: int, end: int, peak: int, peak_reserved: int | None, peak_active: int
    ) -> None:
        self.begin = begin
        self.end = end
        self.peak = peak
        self.peak_reserved = peak_reserved
        self.peak_active = peak_active

    @property
    def retained(self) -> int:
        return self.end - self.begin

    def __repr__(self) -> str:
        sizes = {name: getattr(self, name) for name in ("begin", "end", "peak", "peak_reserved")}
        parts = (f"{name}={_core.format_size(n)}" for name, n in sizes.items() if n is not None)
        return f"StageFigures({', '.join(parts)})"


class Figures:
    """By device. One that was not used has zeros."""

    def __init__(self, rows: dict[str, tuple[int, int, int, int | None, int]]) -> None:
        self._rows = rows

    def __getitem__(self, device: object) -> StageFigures:
        name = "pinned" if device == "pinned" else device_name(device)
        unused = (0, 0, 0, None if name in HOST_DEVICES else 0, 0)
        return StageFigures(*self._rows.get(name, unused))

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)


class Stage:
    """A measured stretch of the program. Index it by device, during or after."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError('a stage needs a name, as in memgauge.stage("eval")')
        self.name = name
        self._open: list[int] = []
        self._last: Figures | None = None
        self._decorator: Stage | None = None

    def __enter__(self) -> Stage:
        # A compiled graph has no place for an edge, and making one would break the graph.
        if not _torch.is_compiling():
            _counters.stage_begins(reset_peaks=True)
            around = _task_stages.get()
            self._open.append(_core.begin_stage(_metadata.encodable(self.name), around))
            _task_stages.set((*around, self._open[-1]))
        return self

    def __exit__(self, *_exception: object) -> None:
        if not _torch.is_compiling() and self._open:
            _counters.refresh()
            ended = self._open.pop()
            self._last = Figures(_core.end_stage(ended))
            _task_stages.set(tuple(each for each in _task_stages.get() if each != ended))
            if self._decorator is not None:
                self._decorator._last = self._last
            _counters.stage_ended()

    def __call__(self, function: Function) -> Function:
        from memgauge._decorate import measured

        return measured(function, self._for_one_call)

    def _for_one_call(self) -> Stage:
        """Calls may overlap, so each has its own."""
        call = Stage(self.name)
        call._decorator = self
        return call

    def _figures(self) -> Figures:
        if self._open:
            _counters.refresh()
            return Figures(_core.peek_stage(self._open[-1]))
        if self._last is None:
            raise RuntimeError(f"stage {self.name!r} has not run, or only as compiled code")
        return self._last

    def __getitem__(self, device: object) -> StageFigures:
        return self._figures()[device]

    def __iter__(self) -> Iterator[str]:
        """The devices that have been used."""
        return iter(self._figures())

    def __contains__(self, device: object) -> bool:
        return device_name(device) in self.keys()

    def keys(self) -> list[str]:
        return list(self)

    def __getstate__(self) -> dict[str, object]:
        """A copy is closed, with the figures so far: elsewhere, our number is another stage's."""
        return {**vars(self), "_open": [], "_last": self._figures() if self._open else self._last}

    def __repr__(self) -> str:
        figures = self._figures() if self._open or self._last else Figures({})
        return f"Stage({self.name!r}, { {device: figures[device] for device in figures} })"

    def _repr_html_(self) -> str | None:
        from memgauge.render.displays import stage_display

        if not (self._open or self._last):
            return None
        figures = self._figures()
        sizes = {name: (it.begin, it.peak, it.end) for name in figures for it in [figures[name]]}
        return stage_display(self.name, sizes).to_html()


def stage(name: str) -> Stage:
    """Measure a `with` block, or as a decorator, each call of a function. Stages nest."""
    return Stage(name)


def step() -> None:
    """Mark the end of a step. From the first call on, optimizers no longer count steps."""
    if not _torch.is_compiling():
        _core.mark_step()
        _counters.refresh()
        _release.after_step()
