"""One device's memory over time, as a small SVG picture."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from memgauge._core import format_size as size
from memgauge.render.text import duration, printable

# In the order of a series' `parts`, and in the page's colours.
_PARTS = (
    ("parameters", "#1f86c7"),
    ("gradients", "#56b4e9"),
    ("optimizer", "#009e73"),
    ("activations", "#e69f00"),
    ("temporaries", "#cc79a7"),
    ("other", "#8d949c"),
    ("leaked", "#d55e00"),
)
_WIDTH, _HEIGHT = 720, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 712, 10, 148
_FAILURE_COLOUR = "#e5484d"


def _summed(differences: Sequence[int]) -> list[int]:
    return list(itertools.accumulate(differences))


def _levels(highest: int) -> range:
    """Round sizes for the axis."""
    return range(0, highest + 1, 1 << max(math.ceil(math.log2(highest / 4)), 0))


def _label(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _legend(entries: Sequence[tuple[str, str]]) -> str:
    keys = (
        f'<span style="margin-right:1em;white-space:nowrap"><span style="display:inline-block;'
        f'width:.8em;margin-right:.3em;{style}"></span>{escape(name)}</span> '
        for name, style in entries
    )
    return f'<div style="font-size:90%;margin-bottom:.4em">{"".join(keys)}</div>'


class _Chart:
    """`series` is one of a timeline's JSON."""

    def __init__(self, series: Mapping[str, Any], length: int) -> None:
        self._series = series
        self._times = _summed(series["time"])
        self._length = max(length, self._times[-1], 1)
        self.allocated, self.reserved = _summed(series["allocated"]), _summed(series["reserved"])
        self.highest = max(*self.allocated, *self.reserved, 1)

    def _x(self, time: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * time / self._length

    def _y(self, level: int) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * level / self.highest

    def steps(self, levels: Sequence[int]) -> str:
        """A level holds until the next point."""
        moves = [f"M{self._x(self._times[0]):.1f} {_BOTTOM}"]
        for at, (time, level) in enumerate(zip(self._times, levels, strict=True)):
            if at == 0 or level != levels[at - 1]:
                moves.append(f"H{self._x(time):.1f}V{self._y(level):.0f}")
        return "".join(moves) + f"H{_RIGHT}"

    def layers(self) -> list[tuple[str, str, list[int]]]:
        """The name, colour and upper edge of each, the highest first."""
        edge, layers = [0] * len(self._times), []
        for (name, colour), part in zip(_PARTS, self._series["parts"], strict=True):
            if any(part):
                edge = [below + own for below, own in zip(edge, _summed(part), strict=True)]
                layers.append((name, colour, edge))
        if edge != self.allocated:
            layers.append(("allocated", "#748190", self.allocated))
        return layers[::-1]

    def marks(self) -> Iterator[str]:
        for level in _levels(self.highest):
            y = self._y(level)
            yield f'<path d="M{_LEFT} {y:.0f}H{_RIGHT}" stroke="currentColor" opacity=".2"/>'
            yield _label(_LEFT - 6, y + 4, "end", size(level))
        seconds = self._length / 1e6
        yield _label(_LEFT, _HEIGHT - 6, "start", "0")
        end = duration(seconds) if seconds >= 1 else f"{seconds * 1000:.0f} ms"
        yield _label(_RIGHT, _HEIGHT - 6, "end", end)
        for failure in self._series["failures"][-20:]:
            x = self._x(failure["time"])
            stroke = f'stroke="{_FAILURE_COLOUR}" stroke-width="2"'
            yield f'<path d="M{x:.1f} {_TOP}V{_BOTTOM}" {stroke}/>'


def chart(series: Mapping[str, Any], length: int) -> str:
    """`length` is in microseconds."""
    if not series["time"]:
        return ""
    drawing = _Chart(series, length)
    layers = drawing.layers()
    shapes = [f'<path d="{drawing.steps(edge)}V{_BOTTOM}Z" fill="{c}"/>' for _, c, edge in layers]
    keys = [(name, f"height:.8em;background:{colour}") for name, colour, _ in layers[::-1]]
    if any(drawing.reserved):
        shapes.append(
            f'<path d="{drawing.steps(drawing.reserved)}" fill="none" stroke="currentColor"/>'
        )
        keys.append(("reserved", "vertical-align:middle;border-top:1px solid"))
    if series["failures"]:
        keys.append(
            ("out of memory", f"vertical-align:middle;border-top:2px solid {_FAILURE_COLOUR}")
        )
    device = printable(series["device"])
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(device)} over time" '
        f'fill="currentColor" font-size="11" style="width:100%;max-width:{_WIDTH}px;display:block">'
        f"{''.join(shapes)}{''.join(drawing.marks())}"
        f"{_label((_LEFT + _RIGHT) / 2, _HEIGHT - 6, 'middle', f'{device} over time')}</svg>"
        f"{_legend(keys)}"
    )
