"""A small display for a notebook, as HTML and as plain text.

The HTML has no script and no style sheet, and takes its text colour from the page, so that it reads
in any theme.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from rich.cells import cell_len
from rich.text import Text

from memgauge.render.rows import LABEL_WIDTH
from memgauge.render.summary import Headline
from memgauge.render.terminal import title_line
from memgauge.render.text import printable

# White text reads on each of them.
_TONES = {"error": "#b43c00", "warning": "#8a5a00", "good": "#00704f"}
_PLAIN_TONE = "#0062a3"
_MONOSPACE = "font-family:var(--jp-code-font-family,monospace);font-size:95%"
_CODE = f"{_MONOSPACE};background:rgba(128,128,128,.16);padding:0 .3em;border-radius:3px"
_CELL = "padding:.15em 1.2em .15em 0;vertical-align:top;border:0;font-size:inherit;max-width:none"
_LABEL = "font-weight:600;white-space:nowrap;width:5em;min-width:5em"
_LONGEST_CODE = 60


def _shortened(code: str) -> str:
    return code[: _LONGEST_CODE - 3] + "..." if len(code) > _LONGEST_CODE else code


@dataclasses.dataclass
class Table:
    """A title that begins with ">" is of a column of figures. A last column "Source" is code."""

    titles: Sequence[str]
    rows: Sequence[Sequence[str]]

    def columns(self) -> Iterator[tuple[str, list[str]]]:
        """Less those that are empty."""
        for at, title in enumerate(self.titles):
            cells = [printable(each[at]) for each in self.rows]
            cells = list(map(_shortened, cells)) if title == "Source" else cells
            if any(cells):
                yield title, [title.removeprefix(">"), *cells]


@dataclasses.dataclass
class Picture:
    """Only the HTML has it."""

    markup: str


# A list is of labelled rows, as a terminal gets them.
Block = Headline | list[Text] | Table | Picture


class Display:
    """IPython picks the form that the front end can show."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = list(blocks)

    def to_text(self) -> str:
        return "\n".join(line for block in self._blocks for line in _text_of(block))

    def to_html(self) -> str:
        # The classes keep MathJax from reading a user's dollar signs.
        return (
            '<div class="memgauge tex2jax_ignore mathjax_ignore" '
            'style="line-height:1.45;overflow-x:auto">'
            f"{''.join(map(_html_of, self._blocks))}</div>"
        )

    __repr__ = to_text
    _repr_html_ = to_html


def _text_of(block: Block) -> Iterator[str]:
    if isinstance(block, Headline):
        yield title_line(block).plain
    elif isinstance(block, list):
        yield from (line.plain for line in block)
    elif isinstance(block, Table):
        columns = []
        for title, cells in block.columns():
            gaps = [" " * (max(map(cell_len, cells)) - cell_len(each)) for each in cells]
            pairs = (
                zip(gaps, cells, strict=True) if title[0] == ">" else zip(cells, gaps, strict=True)
            )
            columns.append(["".join(pair) for pair in pairs])
        yield from ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _code(text: str) -> str:
    return f'<span style="{_CODE}">{escape(text)}</span>' if text else ""


def _prose(text: str) -> str:
    parts = re.split(r"`([^`]+)`", text)
    return "".join(_code(part) if at % 2 else escape(part) for at, part in enumerate(parts))


def _table(rows: Iterable[str]) -> str:
    body = "".join(f'<tr style="background:none">{each}</tr>' for each in rows)
    style = "margin:.4em 0;border-collapse:collapse;table-layout:auto;width:auto;font-size:inherit"
    return f'<table style="{style};color:inherit">{body}</table>' if body else ""


def _cell(markup: str, style: str = "white-space:nowrap", *, is_figure: bool = False) -> str:
    return (
        f'<td style="{_CELL};text-align:{"right" if is_figure else "left"};{style}">{markup}</td>'
    )


def _parts_of(line: Text) -> tuple[str, str, str]:
    """A row's label, text and source code."""
    label_end = next((span.end for span in line.spans if span.start == 0), LABEL_WIDTH)
    code_start = next((span.start for span in line.spans if span.style == "dim"), len(line))
    text = line.plain
    return text[:label_end].strip(), text[label_end:code_start], text[code_start:].strip()


def _labelled_rows(lines: Iterable[Text]) -> Iterator[str]:
    groups: list[list[tuple[str, str, str]]] = []
    for parts in (_parts_of(line) for line in lines if line.plain):
        if parts[0] or not groups:
            groups.append([])
        groups[-1].append(parts)
    for group in groups:
        # Rows that are padded with blanks are a terminal's table.
        is_table = group[0][0] == "By line" or any("   " in text for _, text, _ in group)
        style = f"white-space:pre;{_MONOSPACE}" if is_table else "white-space:pre-wrap"
        for label, text, code in group:
            markup = f"{_prose(text)} {_code(_shortened(code))}"
            yield _cell(escape(label), _LABEL) + _cell(markup, style)


def _html_of(block: Block) -> str:
    if isinstance(block, Picture):
        return block.markup
    if isinstance(block, Headline):
        badge = f"background:{_TONES.get(block.tone, _PLAIN_TONE)};color:#fff;font-weight:600"
        return (
            f'<div style="margin:.6em 0 .2em"><span style="{badge};padding:.15em .5em;'
            f'border-radius:3px;margin-right:.4em">{escape(printable(block.title))}</span> '
            f"{_prose(printable(block.text))}</div>"
        )
    if isinstance(block, list):
        return _table(_labelled_rows(block))
    heading = ";font-weight:600;border-bottom:1px solid rgba(128,128,128,.5)"
    columns = [
        [
            _cell(
                _code(text) if at and title == "Source" else escape(text),
                "white-space:nowrap" + ("" if at else heading),
                is_figure=title[0] == ">",
            )
            for at, text in enumerate(cells)
        ]
        for title, cells in block.columns()
    ]
    return _table("".join(cells) for cells in zip(*columns, strict=True))
